"""The whole of the languages: awkward programs that check themselves, loaded and linked, under constant eviction."""
import re
import shutil
from pathlib import Path

from harness import CLANG, THAW
from tools import CC, CLANGXX, CXX, CompilerCase

PROGRAMS = Path(__file__).resolve().parent / "programs"

LABELS = "the address of a label escapes"
ASSEMBLY = "has assembly that cannot move"
PREFIX = "has prefix data or a patchable entry"
RESOLVER = "runs as part of an ifunc resolver"


class Languages(CompilerCase):
    def survives(self, *names, pins, linking=()):
        sources = [PROGRAMS / name for name in names]
        is_cxx = names[0].endswith(".cpp")
        language, libraries = (["-std=c++20"], ["-lstdc++"]) if is_cxx else ([], [])
        debug = [] if names[0].endswith(".ll") else ["-g"]
        for flags in (["-O0", *language], ["-O2", *debug, *language]):
            with self.subTest("loaded", flags=flags):
                self.compile(*flags, *sources, "-o", "all.o")
                self.stressed(THAW, "run", "all.o", *libraries)
                self.assertEqual(self.pins("all.o"), pins)
            with self.subTest("linked with no runtime", flags=flags):
                self.succeed("cc", "all.o", *libraries, "-o", "plain")
                self.succeed("./plain")
        for flags in (["-Os", "-fuse-ld=lld"], ["-O3", "-fPIC", "-fdata-sections", "-Wl,--gc-sections"]):
            with self.subTest("linked", flags=flags):
                self.succeed(CXX if is_cxx else CC, *flags, *linking, *language, *sources)
                self.stressed("./a.out")
                self.assertEqual(self.pins("a.out"), pins)

    def test_symbols(self):
        self.survives("symbols.c", pins={"resolve": RESOLVER, "cloned.resolver": RESOLVER})

    def test_two_names_of_a_variable_overlap(self):
        for first, second in (("", "weak,"), ("__attribute__((weak))", ""), ("__attribute__((weak))", "weak,")):
            with self.subTest(first=first, second=second):
                self.compile("-O2", "-o", "names.o", self.write("names.c", f"""
                    {first} int first;
                    extern int second __attribute__(({second} alias("first")));
                    __attribute__((noinline)) int store_twice(void) {{ first = 1; second = 2; return first; }}
                    int main(void) {{ return store_twice() != 2; }}"""))
                self.stressed(THAW, "run", "names.o")

    def test_assembly(self):
        names = set(re.findall(r"pinned_\w+", (PROGRAMS / "assembly.c").read_text()))
        self.survives("assembly.c", pins=dict.fromkeys(names, ASSEMBLY))

    def test_control_flow(self):
        self.survives("control.c", pins={
            "pinned_resuming": LABELS, "pinned_giving_its_table": LABELS, "pinned_builtin_setjmp": LABELS,
            "pinned_in_own_section": "asks for a section of its own", "pinned_patchable": PREFIX})

    def test_cxx(self):
        self.survives("comdats.cpp", "other_half.cpp", pins={})

    def test_comdats_of_separate_objects_fold_in_the_loader(self):
        for name in ("comdats", "other_half"):
            self.compile("-O1", "-std=c++20", PROGRAMS / f"{name}.cpp")
        self.stressed(THAW, "run", "comdats.o", "other_half.o", "-lstdc++")

    def test_comdats_fold_with_those_of_clang(self):
        self.quietly(CXX, "-O1", "-std=c++20", "-c", PROGRAMS / "other_half.cpp")
        self.quietly(CLANGXX, "-O1", "-std=c++20", "-c", PROGRAMS / "comdats.cpp")
        self.quietly(CXX, "other_half.o", "comdats.o")
        self.stressed("./a.out")
        self.quietly(CXX, "comdats.o", "other_half.o")
        self.stressed("./a.out")

    def test_generated_ir(self):
        self.survives("generated.ll", pins={"pinned_with_prefix": PREFIX}, linking=["-no-pie"])

    def test_a_strong_definition_overrides_a_weak_one(self):
        self.write("weak.c", "__attribute__((weak)) int value(void) { return 1; }\n"
                   "int main(void) { return value(); }\n")
        self.write("strong.c", "int value(void) { return 0; }\n")
        self.compile("-O2", "weak.c", "strong.c", "-o", "merged.o")
        self.compile("-O2", "weak.c")
        self.compile("-O2", "strong.c")
        self.stressed(THAW, "run", "merged.o")
        self.stressed(THAW, "run", "weak.o", "strong.o")

    def test_inspect_says_why_a_method_is_pinned(self):
        self.write("strict.c", "__attribute__((aligned(1 << 16))) void strict(void) {}\n")
        self.compile("strict.c")
        self.assertIn("(strict.c): too large, or aligned too strictly", self.succeed(THAW, "inspect", "strict.o"))

    def test_rust_bitcode_runs_or_is_refused_by_version(self):
        if not shutil.which("rustc"):
            self.skipTest("rustc is not installed")
        self.write("sum.rs", '#![no_std]\n#[no_mangle]\npub extern "C" fn main() -> i32 {\n'
                   "(1..=core::hint::black_box(4)).map(|n: i32| n * n).sum::<i32>() - 30 }\n")
        self.succeed("rustc", "--edition=2021", "--crate-type=lib", "-O", "-g", "--emit=llvm-bc", "sum.rs")
        theirs = int(re.search(r"LLVM version: (\d+)", self.succeed("rustc", "-vV"))[1])
        done = self.attempt(THAW, "compile", "sum.bc")
        if done.returncode:
            self.assertGreater(theirs, int(self.succeed(CLANG, "-dumpversion").split(".")[0]), done.stderr)
            self.assertIn(f"sum.bc: bitcode from LLVM {theirs}", done.stderr)
        else:
            self.stressed(THAW, "run", "sum.o")
