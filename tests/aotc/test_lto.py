"""-flto optimises across files, however the build hands them to the linker."""
import json
import re

from harness import CLANG, LLVM, THAW
from tools import CC, CXX, CompilerCase

MAIN = """
#include <stdio.h>
int one(int), two(int), tiny(int), foreign(int);
int main(int count, char **words) { printf("%d\\n", one(count) + two(count) + tiny(count) + foreign(count)); }
"""
# Two files have a static function of this name, so the linker renames one.
STEPPER = """
static volatile int amount = 1;
__attribute__((noinline)) static int step(int x) { return x + amount; }
int NAME(int x) { return x == 7 ? x : step(x) * step(x + 1); }
"""
SOURCES = {"main.c": MAIN, "one.c": STEPPER.replace("NAME", "one"), "two.c": STEPPER.replace("NAME", "two"),
           "tiny.c": "int tiny(int x) { return x + 1; }\n"}
PARTS = ["one.o", "two.o", "tiny.o"]
OBJECTS = ["main.o", *PARTS, "foreign.o"]
MERGED = [("main", "main.c"), ("step", "one.c"), ("step", "two.c")]
LINKERS = ("-fuse-ld=bfd", "-fuse-ld=lld")


class LinkTimeCase(CompilerCase):
    def setUp(self):
        super().setUp()
        for name, text in SOURCES.items():
            self.write(name, text)
        self.succeed("gcc", "-fPIC", "-c", self.write("foreign.c", "int foreign(int x) { return 7; }\n"))

    def cc(self, *words):
        return self.quietly(CC, "-O2", "-Werror", *words)

    def origins(self, file):
        report = json.loads(self.succeed(THAW, "inspect", "--json", file))
        return sorted((method["name"], method["source"]) for method in report["methods"])

    def check_link(self, *words, methods=None):
        self.cc(*words)
        self.assertEqual(self.stressed("./a.out"), "21\n", words)
        self.assertEqual(self.origins("a.out"), methods or MERGED, words)


class Merging(LinkTimeCase):
    def test_every_spelling_and_linker(self):
        for source, flag in zip(SOURCES, ("-flto", "-flto=thin", "-flto=auto", "-flto=4")):
            self.cc(flag, "-c", source)
        for words in (["-flto=thin", "-fuse-ld=bfd"], ["-flto=4", "-fuse-ld=lld"], ["-flto", "-fuse-ld=mold"], []):
            self.check_link(*words, *OBJECTS)

    def test_archives_however_they_are_made_and_named(self):
        self.write("unused.c", "void missing(void); __attribute__((constructor)) void unused(void) { missing(); }\n")
        self.cc("-flto", "-c", *SOURCES, "unused.c")
        (self.work / "lib").mkdir()
        self.succeed("gcc-ar", "rcs", "lib/libgcc-made.a", *PARTS, "foreign.o", "unused.o")
        self.succeed(LLVM / "llvm-ar", "rcsT", "lib/libthin.a", *PARTS, "foreign.o")
        self.succeed("ar", "rc", "libplain.a", *PARTS, "foreign.o", "unused.o")
        self.succeed("ranlib", "libplain.a")
        self.check_link("-flto", "main.o", "-Llib", "-lgcc-made")
        self.check_link("-flto", "-fuse-ld=lld", "main.o", "libplain.a")
        self.check_link("-flto", "main.o", "-Wl,--whole-archive", "-Llib", "-l:libthin.a", "-Wl,--no-whole-archive")

    def test_a_shared_library_keeps_its_exports(self):
        self.cc("-flto", "-fPIC", "-c", *SOURCES)
        self.write("map", "{ global: one; two; local: tiny; };\n")
        for linker in LINKERS:
            self.cc("-flto", linker, "-shared", *PARTS, "-Wl,--version-script=map", "-o", "libparts.so")
            self.assertEqual([name for name, _ in self.origins("libparts.so")], ["one", "step", "step", "two"])
        # The shared library wins over the archive, unless only archives are wanted.
        self.succeed("ar", "rcs", "libparts.a", "one.o", "two.o")
        rest = ["-flto", "main.o", "tiny.o", "foreign.o", "-L.", "-Wl,-rpath,$ORIGIN"]
        self.check_link(*rest, "-lparts", methods=[("main", "main.c")])
        self.check_link(*rest, "-Wl,--push-state,-Bstatic", "-lparts", "-Wl,--pop-state")

    def test_a_partial_link_keeps_every_global(self):
        self.cc("-flto", "-c", "one.c", "two.c", "tiny.c")
        self.cc("-flto", "-r", *PARTS, "-o", "parts.o")
        self.check_link("main.c", "parts.o", "foreign.o",
                        methods=sorted(MERGED + [(name, f"{name}.c") for name in ("one", "two", "tiny")]))

    def test_fat_objects_serve_both_kinds_of_link(self):
        self.cc("-flto=auto", "-ffat-lto-objects", "-c", "one.c", "two.c", "tiny.c")
        self.succeed("ar", "rcs", "libparts.a", *PARTS)
        self.check_link("-flto=auto", "-ffat-lto-objects", "main.c", "libparts.a", "foreign.o")
        self.cc("-flto", "-c", "main.c")
        self.check_link(*OBJECTS)
        self.succeed("gcc", "main.c", "libparts.a", "foreign.o")
        self.assertEqual(self.succeed("./a.out"), "21\n")
        self.assertNotIn(".llvm.lto", self.succeed("readelf", "-SW", "a.out"))

    def test_slim_objects_pass_through_tools_that_cannot_read_bitcode(self):
        self.write("tiny.c", SOURCES["tiny.c"] + "const char large[1 << 21] = {[0 ...(1 << 21) - 1] = 1};\n")
        self.cc("-flto", "-fPIC", "-c", *SOURCES)
        self.assertIn(".llvm.lto", self.succeed("readelf", "-SW", "one.o"))
        self.assertIn("T one", self.succeed(LLVM / "llvm-nm", "one.o"))
        self.succeed("ar", "rcS", "libparts.a", *PARTS)  # with no index
        self.check_link("main.o", "libparts.a", "foreign.o")
        self.assertEqual(self.succeed(THAW, "run", *OBJECTS), "21\n")
        self.succeed(THAW, "compile", "main.o", *PARTS, "-o", "all.o")
        self.assertEqual(self.succeed(THAW, "run", "all.o", "foreign.o"), "21\n")
        self.refuse(THAW, "inspect", "one.o", saying=["one.o", "as -flto makes"])
        self.cc("-flto", "-emit-llvm", "-c", "one.c", "-o", "one.bc")
        self.assertEqual((self.work / "one.bc").read_bytes()[:2], b"BC")

    def test_clangs_own_bitcode_joins_in(self):
        self.succeed(CLANG, "-O2", "-flto=thin", "-c", "one.c", "tiny.c")
        self.succeed(CLANG, "-O2", "-flto", "-c", "two.c")
        self.check_link("-flto", "main.c", *PARTS, "foreign.o")

    def test_a_member_that_only_dead_code_wants_is_still_constructed(self):
        self.write("plugin.c", '#include <stdio.h>\nint anchor;\n'
                   '__attribute__((constructor)) static void start(void) { puts("started"); }\n')
        self.cc("-c", "plugin.c")
        self.succeed("ar", "rcs", "libplugin.a", "plugin.o")
        self.write("host.c", "extern int anchor; int *wanted = &anchor; int main(void) {}\n")
        for linker in LINKERS:
            self.cc("-flto", linker, "host.c", "libplugin.a")
            self.assertEqual(self.succeed("./a.out"), "started\n")

    def test_cxx_throws_across_files(self):
        self.write("shape.h", "struct Shape { virtual int sides() = 0; }; Shape *make(int);\n"
                   "inline int &made() { static int count; return count; }\n")
        self.write("shape.cpp", '#include "shape.h"\nnamespace { struct Box : Shape { int sides() { throw 4; } }; }\n'
                   "Shape *make(int) { made()++; return new Box; }\n")
        self.write("use.cpp", '#include "shape.h"\nextern "C" int printf(const char *, ...);\n'
                   'int main(int n, char **) { try { make(n)->sides(); } catch (int s) { printf("%d", s + made()); } }')
        self.quietly(CXX, "-O2", "-flto", "-fwhole-program-vtables", "-fvisibility=hidden", "shape.cpp", "use.cpp")
        self.assertEqual(self.stressed("./a.out"), "5")
        self.assertNotIn("_Z4makei", self.methods("a.out"))


class Afterwards(LinkTimeCase):
    def test_profiles_tell_statics_apart_and_fit_a_build_without_it(self):
        self.write("main.c", MAIN.replace("one(count)", "one(count + 6) - 1"))
        self.cc(*SOURCES, "foreign.o", "-o", "plain")
        self.cc("-flto", "-g", *SOURCES, "foreign.o", "-o", "merged")
        self.succeed("./merged", env={"THAW_PROFILE": "profile"})
        self.assertEqual(re.findall(r"^step.*", (self.work / "profile").read_text(), re.M), ["step\ttwo.c"])
        self.assertEqual(self.origins("merged"), MERGED)
        addresses = re.findall(r"^(\w+) t step", self.succeed("nm", "merged"), re.M)
        self.assertEqual(set(re.findall(r"\w+\.c:\d+", self.succeed("addr2line", "-e", "merged", *addresses))),
                         {"one.c:3", "two.c:3"})
        for program in ("plain", "merged"):
            self.succeed(THAW, "pack", "--keep", "profile", program)
            report = json.loads(self.succeed(THAW, "inspect", "--json", program))
            self.assertEqual({one["source"]: one["state"] for one in report["methods"] if one["name"] == "step"},
                             {"one.c": "packed", "two.c": "mapped"})
            self.assertEqual(self.succeed(f"./{program}"), "21\n")


class Refusals(LinkTimeCase):
    def test_duplicates_fail_the_link_and_leave_no_output(self):
        self.cc("-flto", "-c", *SOURCES)
        self.write("again.o", (self.work / "tiny.o").read_bytes())
        for linker in LINKERS:
            self.write("a.out", "stale")
            self.refuse(CC, "-flto", linker, *OBJECTS, "again.o", saying=["tiny", "again.o"])
            self.assertNotIn("a.out", self.files())
        self.refuse(CC, "-flto", "main.o", saying=["undefined reference to `tiny'"])

    def test_damaged_bitcode_is_named(self):
        self.cc("-flto", "-c", "tiny.c")
        self.write("cut.o", (self.work / "tiny.o").read_bytes()[:200])
        self.refuse(CC, "-flto", "-shared", "cut.o", saying=["cut.o", "damaged"])

    def test_what_cannot_take_effect_says_so(self):
        said = self.attempt(CC, "-flto", "-mcmodel=large", "-c", "tiny.c").stderr
        self.assertRegex(said, r"\A.*not managed by Thaw, and without -flto: .*-mcmodel=large\n\Z")
        self.assertNotIn(".llvm.lto", self.succeed("readelf", "-SW", "tiny.o"))
        said = self.attempt(CC, "-flto", "-shared", "tiny.c", "-Wl,-plugin-opt=save-temps").stderr
        self.assertRegex(said, r"\A.*warning: .*save-temps has no effect.*\n\Z")
