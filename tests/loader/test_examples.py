"""The examples, under constant eviction too, and the header as C and C++."""
import re

from harness import BUILD, CLANG, LIB, LLVM, ROOT, Case

SETTINGS: tuple[dict[str, int], ...] = ({}, {"THAW_STRESS": 1}, {"THAW_STRESS": 7})


class Examples(Case):
    def test_first(self):
        for env in SETTINGS:
            self.assertEqual(self.succeed(BUILD / "examples/first", env=env),
                             "loaded: 14\nreplaced: 21\ntrimmed to 0 bytes of code\npaged back in: 21\n")

    def test_generated_code_is_cached_only_on_request(self):
        self.succeed(BUILD / "examples/first", env={"THAW_CACHE": "", "XDG_CACHE_HOME": self.work})
        self.assertEqual(list(self.work.iterdir()), [])
        self.succeed(BUILD / "examples/first", env={"THAW_CACHE": self.work / "chosen"})
        self.assertTrue(list((self.work / "chosen").iterdir()))

    def test_queries(self):
        for env in SETTINGS[:2]:
            output = self.succeed(BUILD / "examples/queries", env=env)
            compiled, freed, evictions, page_ins, samples, *_ = map(int, re.findall(r"\d+", output))
            self.assertEqual((compiled, freed), (160, 160))
            self.assertTrue(evictions > compiled and page_ins > 0 and samples >= 10, output)

    def test_tinyvm(self):
        for env in SETTINGS:
            output = self.succeed(BUILD / "examples/tinyvm", env=env)
            self.assertIn("dead classes are collected with their code", output)


class Header(Case):
    def test_compiles_as_c_and_cxx(self):
        self.write("use.c", "#include <thaw/thaw.h>\nTHAW_REPLACEABLE int use(void) { return thaw_trim(); }\n")
        for language in ["-xc", "-std=c99"], ["-xc++", "-std=c++11"]:
            self.succeed(CLANG, *language, "-pedantic", "-Wall", "-Wextra", "-Werror",
                         "-I", ROOT / "include", "-c", "use.c")
            self.assertIn(" U thaw_trim\n", self.succeed(LLVM / "llvm-nm", "use.o"))

    def test_declares_exactly_what_libthaw_exports(self):
        declared = re.findall(r"^THAW_API .*?(thaw_\w+)\(", (ROOT / "include/thaw/thaw.h").read_text(), re.M)
        symbols = self.succeed(LLVM / "llvm-nm", "-D", "--defined-only", LIB / "libthaw.so")
        exported = [re.sub(r"@@THAW_[\d.]+$", "@@", name) for name in re.findall(r" [^AU] (\S+)", symbols)
                    if "@GLIBC_" not in name]  # no linker binds to those
        self.assertEqual(sorted(exported), sorted(f"{name}@@" for name in declared))

    def test_marks_a_function_as_replaceable(self):
        self.write("self.c", """
            #include <thaw/thaw.h>
            THAW_REPLACEABLE static int answer(void) { return 1; }
            static int other(void) { return 2; }
            int main(void) { return thaw_replace(answer, other, 0) || answer() != 2; }
            """)
        self.succeed(BUILD / "bin/thaw", "run", "-I", ROOT / "include", "self.c")
