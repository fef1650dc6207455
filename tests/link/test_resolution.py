"""Symbols resolve as they do natively, and every displacement that the linker leaves is found."""
import itertools
import re
from pathlib import Path

from harness import CLANG, THAW
from linking import CC, CXX, KINDS, LINKERS, LinkCase

SOURCES = Path(__file__).parent / "resolution"
MAIN = "int subject(void); int main(void) { return subject(); }\n"
INTERPOSER = 'const char *interposed(void) { return "the host\'s"; }\n'
VERSIONS = "V1 { global: *; local: hidden_by_script; };\n"

COMPILE_FLAGS = (["-O2"], ["-fno-plt"], ["-mtls-dialect=gnu2", "-fcf-protection"],
                 ["-O0", "-Wa,-mrelax-relocations=no"])


class Subject(LinkCase):
    def setUp(self):
        super().setUp()
        self.write("versions.map", VERSIONS)
        self.library("libdependency", "_Thread_local int in_dependency = 1;\n", compiler=CLANG)
        self.succeed("cc", "-O2", "-fPIC", "-c", SOURCES / "foreign.c", self.write("main.c", MAIN),
                     self.write("interposer.c", INTERPOSER))

    def compile(self, compiler, folder, *flags):
        (self.work / folder).mkdir(exist_ok=True)
        sources = [SOURCES / f"{name}.c" for name in ("subject", "other", "archived")]
        self.succeed(compiler, "-O2", "-fPIC", *flags, "-c", *sources, cwd=self.work / folder)
        self.succeed("ar", "rcs", f"{folder}/archive.a", f"{folder}/archived.o")

    def link(self, compiler, folder, linker, kind, *flags):
        """Returns the module, and the program that runs it."""
        module, host = self.work / folder / "module", self.work / folder / "host"
        own = ["-Wl,--version-script=versions.map"] if kind == "shared" else ["main.o"]
        done = self.attempt(compiler, f"-fuse-ld={linker}", *KINDS[kind], *flags, *own, f"{folder}/subject.o",
                            f"{folder}/other.o", "foreign.o", f"{folder}/archive.a", self.work / "libdependency.so",
                            "-Wl,--wrap=wrapped", "-o", module)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        if kind == "shared":
            self.succeed("cc", "main.o", "interposer.o", module, "-o", host)
        return module, host if kind == "shared" else module


class Resolution(Subject):
    def compare(self, linker, kind, *flags):
        with self.subTest(linker=linker, kind=kind, flags=flags):
            expected = self.succeed(self.link(CLANG, "native", linker, kind, *flags)[1])
            module, program = self.link(CC, "thaw", linker, kind, *flags)
            self.assert_managed(program, prints=expected)
            self.succeed(THAW, "pack", module)
            self.assert_managed(program, prints=expected)

    def setUp(self):
        super().setUp()
        self.compile(CLANG, "native", "-ffunction-sections")
        self.compile(CC, "thaw")

    def test_every_linker_and_kind(self):
        for linker, kind in itertools.product(LINKERS, KINDS):
            self.compare(linker, kind)

    def test_linker_options(self):
        for linker in LINKERS:
            self.compare(linker, "shared", "-Wl,-Bsymbolic-functions,--gc-sections,-z,now")
            self.assertNotIn("garbage", self.states("thaw/module"))
            self.compare(linker, "pie", "-Wl,-z,nopack-relative-relocs,-z,noseparate-code,-z,max-page-size=0x200000")
            self.compare(linker, "no-pie", "-Wl,--emit-relocs,--no-relax,-z,norelro")
        self.compare("bfd", "shared", "-Wl,-z,ibtplt")
        self.compare("lld", "pie", "-Wl,--no-rosegment,--icf=safe")

    def test_calls_are_bound(self):
        def calls(module):
            listing = self.succeed("objdump", "-d", "--no-show-raw-insn", "-j", ".text", module)
            return re.findall(r"^ *[0-9a-f]+:\t(?:addr32 )?(?:call|jmp) +[0-9a-f]+ <([^>+]+)>", listing, re.MULTILINE)

        for linker, flags in (("bfd", []), ("bfd", ["-Wl,-z,ibtplt"]), ("lld", []), ("lld", ["-Wl,-z,retpolineplt"])):
            with self.subTest(linker=linker, flags=flags):
                module, program = self.link(CC, "thaw", linker, "pie", *flags)
                direct, methods = set(calls(module)), set(self.states(module))
                self.assertEqual(direct & methods, {"overridden_by_gcc"})
                self.assertIn("from_gcc", direct)
                if "-Wl,-z,retpolineplt" not in flags:
                    self.assertEqual([name for name in direct if name.endswith("@plt")], [])
                self.assertIn("a wrapper, hidden, chosen", self.succeed(program))


class LinkTwice(Subject):
    """Bodies that packing has moved must equal, byte for byte, those that the linker itself puts at that address."""

    def bodies(self, module):
        start, _, size = self.sections(module)[".text"]
        code = self.contents(module, ".text")
        rows = [line.split() for line in self.succeed("nm", "-S", "--defined-only", module).splitlines()]
        places = [(int(row[0], 16) - start, int(row[1], 16)) for row in rows if len(row) == 4]
        return {start + at: code[at:at + length] for at, length in places if 0 <= at < size}

    def check(self, linker, kind):
        module, _ = self.link(CC, "thaw", linker, kind)
        original = self.sections(module)[".text"][0]
        self.succeed(THAW, "pack", "--keep", self.keep_all(module), module, "-o", "moved")
        shift = self.sections("moved")[".text"][0] - original
        self.assertGreater(shift, 0)
        self.write("shift.s", f'.section .text.thaw.body,"ax"\n.zero {shift}\n.section .note.GNU-stack,""\n')
        self.succeed(CLANG, "-c", "shift.s")
        self.link(CC, "thaw", linker, kind, "shift.o")
        self.assertGreater(len(self.bodies(module)), 15)
        self.assertEqual(self.bodies("moved"), self.bodies(module))
        self.assertEqual(self.contents("moved", ".eh_frame"), self.contents(module, ".eh_frame"))

    def test_every_relaxation(self):
        for flags in COMPILE_FLAGS:
            self.compile(CC, "thaw", "-falign-functions=256", *flags)  # since packing parts bodies that touch
            for linker, kind in itertools.product(LINKERS, KINDS):
                with self.subTest(flags=flags, linker=linker, kind=kind):
                    self.check(linker, kind)


class Folding(LinkCase):
    def test_comdats_and_exceptions(self):
        self.write("shared.h", """
            template <int N> __attribute__((noinline)) int count(int x) {
                static int calls;
                if (x < 0) throw calls;
                return ++calls + N;
            }""")
        self.write("a.cpp", '#include "shared.h"\nint other(int x) { return count<1>(x); }\n')
        self.write("b.cpp", r"""#include "shared.h"
            extern "C" int printf(const char *, ...);
            int other(int);
            int main() {
                int first = count<1>(0), second = other(0);
                try { other(-1); } catch (int calls) { printf("%d %d %d\n", first, second, calls); }
            }""")
        self.succeed(CXX, "-O2", "-c", "a.cpp", "b.cpp")
        for linker, inputs in itertools.product(LINKERS, (["a.o", "b.o"], ["joined.o"])):
            with self.subTest(linker=linker, inputs=inputs):
                self.succeed(CXX, f"-fuse-ld={linker}", "-r", "a.o", "b.o", "-o", "joined.o")
                self.succeed(CXX, f"-fuse-ld={linker}", "-Wl,--gc-sections", *inputs, "-o", "program")
                self.assertEqual(len(self.inspect("program")["methods"]), 3)
                self.succeed(THAW, "pack", "--keep", self.write("main.profile", "# thaw profile 1\nmain"), "program")
                self.assert_managed("./program", prints="2 3 2\n")

    def test_identical_bodies(self):
        self.write("twins.c", "int left(int x) { return x * 7 + 1; }\nint right(int x) { return x * 7 + 1; }\n")
        self.write("main.c", r"""int left(int), right(int), printf(const char *, ...);
            __attribute__((noinline)) int both(int x) { return left(x) + right(x + 1); }
            int main(int argc, char **argv) { printf("%d\n", both(argc)), printf("%d\n", both(0)); }""")
        self.succeed(CC, "-O2", "-fuse-ld=lld", "-Wl,--icf=all", "twins.c", "main.c", "-o", "program")
        self.assert_managed("./program", prints="23\n9\n")
        for kept, state in (("main", "packed"), ("left", "mapped")):
            self.succeed(THAW, "pack", "--keep", self.write("one.profile", f"# thaw profile 1\n{kept}"), "program")
            self.assertEqual(self.states("program")["right"], state)
            self.assert_managed("./program", prints="23\n9\n")
