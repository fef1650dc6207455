"""Once loaded, no method calls another's body directly, and no entry is loaded into a register."""
from calls import count_table_calls
from harness import ROOT, THAW, Case

CALLEE = "__attribute__((noinline)) int callee(int x) { return x < 2 ? x : callee(x - 1) * callee(x - 2); }"

# A loop tempts LLVM to keep the target in a register, and a test to make a conditional tail call.
CALLER = """
int callee(int);
__attribute__((weak)) int overridable(int x) { return x * 3; }
int in_loop(int n) { int sum = 0; for (int i = 0; i < n; i++) sum += callee(i) + overridable(i); return sum; }
__attribute__((minsize)) int if_odd(int x) { return x & 1 ? callee(x) : 0; }
"""


class Calls(Case):
    def test_between_files_and_modules(self):
        self.write("callee.c", CALLEE)
        self.write("caller.c", CALLER)
        for flags in ["-O0"], ["-O2"], ["-Oz"], ["-O2", "-fno-plt"]:
            with self.subTest(flags):
                self.succeed(THAW, "compile", *flags, "callee.c", "caller.c", "-o", "both.o")
                self.assertGreaterEqual(count_table_calls(self, "both.o"), 4)
        self.succeed(THAW, "compile", "-O2", "callee.c")
        self.assertGreaterEqual(count_table_calls(self, "callee.o", "caller.c"), 4)

    def test_in_programs_with_tables_and_tail_calls(self):
        for name in "switch_tables.c", "computed_goto.c", "tail_calls.c":
            with self.subTest(name):
                self.assertGreater(count_table_calls(self, ROOT / "tests/cases" / name), 0)
