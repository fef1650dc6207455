"""Every flag takes effect, draws a warning or is refused, alike in `thaw compile`, `thaw run` and any load."""
import re

from harness import CLANG, LIB, ROOT, THAW
from tools import CC, CompilerCase

SUM = "int sum(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }\n"
PAIRS = "void add(int *restrict p, int *q) { p[0] += q[0]; p[1] += q[1]; p[2] += q[2]; p[3] += q[3]; }\n"
HELLO = 'int puts(const char *);\nint main(void) { puts("hello"); }\n'
# For each word, loads the file with that word as its arguments, and prints the size of `sum`.
HOST = r"""
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>
static void warned(void *user, const char *text) { fputs(text, stderr); }
int main(int argc, char **argv) {
    thaw_set_hooks(&(thaw_hooks){sizeof(thaw_hooks), .warned = warned});
    for (int i = 2; i < argc; i++) {
        const char *words[8] = {strtok(argv[i], " ")};
        for (int j = 0; words[j]; j++)
            words[j + 1] = strtok(NULL, " ");
        thaw_module *module;
        thaw_method_info info = {sizeof info};
        if (thaw_load(argv[1], &(thaw_load_options){sizeof(thaw_load_options), .arguments = words}, &module))
            return fprintf(stderr, "%s\n", thaw_error()), 1;
        thaw_describe(thaw_symbol(module, "sum"), &info);
        printf("%ld\n", (long)info.code_size);
    }
}
"""


class FlagCase(CompilerCase):
    def setUp(self):
        super().setUp()
        self.write("sum.c", SUM + "int main(void) { return 0; }\n")
        self.succeed(CLANG, "-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "sum.c")

    def build_host(self):
        self.write("host.c", HOST)
        self.succeed(CLANG, "host.c", f"-I{ROOT / 'include'}", f"-L{LIB}", "-lthaw", f"-Wl,-rpath,{LIB}", "-o", "host")
        self.host_environment = self.sanitizer()

    def load(self, file, *arguments, env=None):
        return self.attempt("./host", file, *arguments, env={**self.host_environment, **(env or {})})


class OneRule(FlagCase):
    def setUp(self):
        super().setUp()
        self.compile("sum.c")
        self.build_host()

    def check(self, file, flags, succeeds, saying):
        """Each taker must end in the same way, and name the flag if it says anything."""
        for flag in flags:
            endings = [self.attempt(THAW, "run", *flag.split(), file), self.load(file, flag)]
            if file != "sum.o":
                endings.append(self.attempt(THAW, "compile", *flag.split(), file, "-o", "out.o"))
            for done in endings:
                with self.subTest(done.args):
                    self.assertIn(done.returncode, (0,) if succeeds else (1, 2), done.stderr)
                    self.assertRegex(done.stderr, saying.replace("FLAG", re.escape(flag.split()[-1])))

    def test_clangs_own_passes_are_refused(self):
        flags = ["-fsanitize=address", "-fprofile-instr-generate", "--coverage", "-fenable-matrix", "-femulated-tls",
                 "-fmemory-profile", "-Xclang -fprofile-instrument=clang"]
        for file in ("sum.c", "sum.ll", "sum.o"):
            self.check(file, flags, False, "FLAG: needs clang's own passes.*use thaw-cc")

    def test_nonsense_is_refused(self):
        for file in ("sum.c", "sum.ll", "sum.o"):
            self.check(file, ["--bogus", "-nonsense", "-x bogus"], False, "FLAG")
        self.check("sum.ll", ["-fbogus", "-passes=instcombine"], False, "FLAG")

    def test_flags_that_shape_code_need_source(self):
        flags = ["-mno-avx", "-fno-omit-frame-pointer", "-ffast-math"]
        self.check("sum.c", flags, True, r"\A\Z")
        self.check("sum.ll", flags, False, "FLAG: .*no file is source")
        self.check("sum.o", flags, True, "warning: FLAG has no effect")

    def test_flags_with_nothing_to_act_on_draw_one_warning(self):
        warning = r"\A\S+: warning: FLAG has no effect: .*\n\Z"
        self.check("sum.c", ["-std=c++20", "-falign-loops=64", "-Xclang -fmerge-functions"], True, warning)
        self.check("sum.ll", ["-DNAME", "-g", "-Wall"], True, warning)
        self.check("sum.o", ["-O2", "-march=native", "-Ifolder"], True, warning)
        self.check("sum.ll", ["-g -w", "-pthread", "-O1", "-fPIC", "-fno-vectorize"], True, r"\A\Z")

    def test_a_load_is_neither_a_compiler_nor_a_linker(self):
        for flag in ("-o out", "-S", "-Wl,--wrap=sum", "-mllvm -inline-threshold=0"):
            self.refuse(THAW, "run", *flag.split(), "sum.c", saying=[flag.split()[0] + ": "])
            self.assertIn(flag.split()[0] + ": ", self.load("sum.c", flag).stderr)


class Effects(FlagCase):
    def test_a_language_is_for_the_files_that_follow(self):
        self.write("script", HELLO)
        self.write("data.ll", "@data = global i32 1\n")
        self.write("more.c", "template <class T> T more;\n")
        for cache in ("off", self.work / "cache"):
            for words in ("-x c script", "-xc++ -xc script -x none data.ll", "data.ll -x c script -x c++ more.c"):
                self.assertEqual(self.quietly(THAW, "run", "--cache", cache, *words.split()), "hello\n")
        self.write("ir.c", (self.work / "sum.ll").read_text())
        self.quietly(THAW, "run", "-x", "ir", "ir.c")
        self.assertIn("-x c++ has no effect", self.attempt(THAW, "run", "sum.c", "-x", "c++").stderr)
        self.build_host()
        self.assertEqual(self.load(self.write("text", SUM), "-x c").returncode, 0)

    def test_ofast_is_fast_math(self):
        self.write("fast.c", "#ifndef __FAST_MATH__\n#error\n#endif\nint main(void) {}\n")
        self.quietly(THAW, "run", "-Ofast", "fast.c")

    def test_choices_of_passes_hold_for_their_own_load_even_if_it_is_to_be_lazy(self):
        self.build_host()
        for file in ("sum.c", "sum.ll"):
            before, scalar, after = self.load(file, "-O2", "-fno-vectorize", "-O2").stdout.split()
            self.assertEqual(before, after)
            self.assertLess(int(scalar), int(before))
            self.assertEqual(self.load(file, "-fno-vectorize", env={"THAW_LAZY": 1}).stdout.split(), [scalar])

    def test_vectorisers_run_on_request_at_every_level(self):
        self.write("both.c", SUM + PAIRS)
        for compiler in ([THAW, "compile"], [CC, "-c"]):
            for flags, expected in (("-O1", []), ("-O1 -fvectorize", ["sum"]), ("-O1 -fslp-vectorize", ["add"]),
                                    ("-Oz -fslp-vectorize", ["add"]), ("-O2 -fno-vectorize", ["add"])):
                self.quietly(*compiler, *flags.split(), "both.c")
                found = [name for name in ("sum", "add") if "paddd" in self.instructions("both.o", name)]
                self.assertEqual(found, expected, (compiler, flags))

    def test_thaw_cc_warns_once_of_what_its_back_end_lacks(self):
        self.write("conftest.c", HELLO)
        self.write("other.c", "int other;\n")
        for flag in ("-falign-loops=64", "-mtls-dialect=gnu2", "-fno-zero-initialized-in-bss", "-fstack-size-section",
                     "-faddrsig"):
            done = self.attempt(CC, "-Werror", flag, "sum.c", "other.c")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertRegex(done.stderr, rf"\Athaw-cc: warning: {flag} has no effect: .*\n\Z")
        self.quietly(CC, "-flto", "-faddrsig", "conftest.c", "-o", "conftest")
        self.quietly(CC, "-c", "-g", "sum.c")
        self.quietly(CC, "-gz", "sum.o")
