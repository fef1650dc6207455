"""The optimising tier inlines across files, and the program cannot tell."""
from harness import CLANG, THAW
from tiered import API, CC, EVERY_TIER, LIBTHAW, NO_HELPER, PROGRAMS, TieredCase

SEPARATE = PROGRAMS / "separate"
INLINED = ["statics", "polling", "wiping", "punning", "passed_address", "address_as_integer", "returned_address",
           "overflow", "wide_shift", "rounding", "read_only_view", "exceptions"]
CALLED = ["stack_scan", "return_address", "tail_calls", "fibers"]

TOTAL = """
int step(int), (*volatile pointer)(int) = step;
int (*address(void))(int) { return step; }
__attribute__((noinline)) int total(void) { int x = 0; for (int i = 0; i < 100; i++) x = step(x); return x; }
"""
STEP = "int amount(void); int step(int x) { return x + amount(); }"
# Only the x87 has the precision to keep the second number.
CANCEL = "void cancel(double *x) { x[2] = (x[0] + x[1]) - x[0]; }"
CANCELLING_TOTAL = """
void cancel(double *);
double numbers[3] = {1e16, 1};
__attribute__((noinline)) int total(void) { cancel(numbers); return numbers[2]; }
"""
MAIN = """
int printf(const char *, ...), total(void);
int main(void) { int last = 0; for (int i = 0; i < 2000; i++) last = total(); printf("%d", last); }
"""


class Files(TieredCase):
    def setUp(self):
        super().setUp()
        self.env = {**EVERY_TIER, "THAW_THRESHOLD": 50, **self.sanitizer()}

    def compile(self, name, source, *flags):
        self.succeed(CC, "-O2", "-fthaw-ir", "-fPIC", *flags, "-c", self.write(f"{name}.c", source))
        return f"{name}.o"

    def test_what_counts_on_separate_compilation_still_holds(self):
        for name, flag in ("main.cpp", "-fexceptions"), ("other.cpp", "-fno-exceptions"):
            self.succeed(CC, "-O2", "-fthaw-ir", "-fPIC", "-fno-semantic-interposition", flag, *API, "-c",
                         SEPARATE / name)
        self.succeed(CC, "main.o", "other.o", *LIBTHAW, "-lstdc++", "-lm", "-o", "separate")
        for idiom in INLINED + CALLED:
            with self.subTest(idiom):
                self.assertEqual(self.succeed("./separate", idiom, env=self.env, timeout=60),
                                 "inlined\n" if idiom in INLINED else "called\n")
        self.assertEqual(self.succeed(THAW, "run", "main.o", "other.o", "-lstdc++", "-lm", "--", "statics",
                                      env=self.env), "inlined\n")

    def test_a_file_keeps_its_own_compiler_options(self):
        objects = [self.compile("main", MAIN), self.compile("total", CANCELLING_TOTAL),
                   self.compile("cancel", CANCEL, "-mno-sse")]
        self.succeed(CC, *objects, "-o", "program")
        self.assertGreaterEqual(self.count("./program", env=self.env, expected="1")["optimised_methods"], 2)

    def test_bitcode_that_is_compiled_at_the_link_joins_in(self):
        self.succeed(CLANG, "-O2", "-flto", "-c", self.write("main.c", MAIN), self.write("total.c", TOTAL),
                     self.write("step.c", "int step(int x) { return x + 1; }"))
        # As rustc links, which has each file compiled on its own.
        self.succeed(CC, "-Wl,-plugin-opt=O2", "-fthaw-ir", "main.o", "total.o", "step.o", "-o", "program")
        self.assertGreaterEqual(self.count("./program", env=self.env, expected="100")["optimised_methods"], 2)

    def test_code_that_the_link_has_merged_has_tiers(self):
        amount = "volatile int one = 1; __attribute__((noinline)) int amount(void) { return one; }"
        sources = {"main": MAIN, "total": TOTAL, "step": STEP, "amount": amount}
        self.succeed(CC, "-flto", *(self.compile(name, text, "-flto", "-g") for name, text in sources.items()))
        self.assertGreaterEqual(self.count("./a.out", env=self.env, expected="100")["optimised_methods"], 2)

    def settle(self, command, expected, **env):
        """Returns how many methods a run finds optimised in the cache, once another has filled it."""
        env = {**self.env, "THAW_CACHE": self.work / "cache", **env}
        self.count(command, env=env, expected=expected)
        return self.count(command, env={**env, **NO_HELPER}, expected=expected)["optimised_methods"]

    def test_cached_code_follows_a_rebuild_and_a_relink(self):
        objects = ["amount.o", self.compile("main", MAIN), self.compile("total", TOTAL), self.compile("step", STEP)]
        self.succeed(CLANG, "-c", self.write("wrap.c", "int __wrap_amount(void) { return 3; }"))
        counts = []
        for amount, flags, expected in (1, [], "100"), (2, [], "200"), (2, ["-Wl,--wrap=amount"], "300"):
            self.compile("amount", f"int amount(void) {{ return {amount}; }}")
            self.succeed(CC, *objects, "wrap.o", *flags, "-o", "program")
            counts.append(self.settle("./program", expected))
        self.assertGreaterEqual(min(counts), 3, counts)

    def test_cached_code_of_a_library_gives_way_to_interposition(self):
        objects = [self.compile("total", TOTAL), self.compile("step", "int step(int x) { return x + 1; }")]
        self.succeed(CC, "-shared", *objects, "-o", self.work / "library.so")
        for source, expected, least in ("", "100", 2), ("int step(int x) { return x + 5; }", "500", 1):
            self.succeed(CLANG, self.write("main.c", MAIN + source), self.work / "library.so", "-o", "main")
            self.assertGreaterEqual(self.settle("./main", expected), least)
