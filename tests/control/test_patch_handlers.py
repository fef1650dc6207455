"""thaw patch undoes what the optimising tier inlined across files of C++."""
from target import ControlCase

STEP = """
extern int cleanups;
struct Counter { ~Counter() { cleanups += 1; } };
void check(int turn);
int step(int turn) { Counter counter; check(turn); return 1; }
"""

PART = r"""
#include <cstdio>
int cleanups, step(int turn);
__attribute__((noinline)) void check(int turn) { if (turn == 100) throw turn; }
__attribute__((noinline)) int steps(int count) {
    int total = 0;
    try {
        for (int turn = 0; turn < count; turn++)
            total += step(turn);
    } catch (int) {
        return -total;
    }
    return total;
}
extern "C" void handle(const char *) {
    for (int i = 0; i < 1000; i++)
        steps(100);
    cleanups = 0;
    int total = steps(200);
    std::printf("%d %d\n", total, cleanups);
}
"""


class Handlers(ControlCase):
    flags = ("-O2", "-fthaw-ir")

    def test_a_callee_with_a_destructor_in_a_loop_that_catches(self):
        self.start({"step.cpp": STEP, "part.cpp": PART}, env={"THAW_TIER": 1, "THAW_THRESHOLD": 50, "THAW_WAIT": 1})
        self.assertEqual(self.ask(), "-100 101")
        self.assertEqual(self.top()["undone_methods"], 0)
        self.thaw("patch", self.compile("step.cpp", STEP.replace("+= 1", "+= 2").replace("return 1", "return 3")))
        self.assertGreater(self.top()["undone_methods"], 0)
        self.assertEqual([self.ask(), self.ask()], ["-300 202"] * 2)
        self.thaw("patch", "--revert")
        self.assertEqual(self.ask(), "-100 101")
