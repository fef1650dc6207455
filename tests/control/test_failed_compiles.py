"""A compile for a later tier that fails is counted, and thaw top says why."""
from harness import BIN
from target import ControlCase

PART = r"""
#include <stdio.h>
static volatile long sum;
__attribute__((noinline)) void add(long x) { sum += x; }
void handle(const char *line) {
    for (long i = 0; i < 1000000; i++)
        add(i);
    puts("done");
}
"""
ROUNDS = 2000


class FailedCompiles(ControlCase):
    flags = ("-O2", "-fthaw-ir")

    def run_until(self, counter, env):
        self.launch(self.build({"part.c": PART}), {"THAW_TIER": 1, "THAW_THRESHOLD": 1, **env})
        for _ in range(ROUNDS):
            self.ask()
            if (top := self.top())[counter]:
                return top
        self.fail(f"{counter} stays at 0")

    def test_a_helper_that_fails(self):
        for helper, cause in (("/bin/false", "ended before it began"), (BIN / "missing", "cannot be started")):
            for waits in (0, 1):
                with self.subTest(helper=helper, waits=waits):
                    top = self.run_until("failed_compiles", {"THAW_HELPER": helper, "THAW_WAIT": waits})
                    self.assertIn(cause, top["compile_failure"])
                    self.assertRegex(self.thaw("top", "--interval", "1ms").stdout, f"\nfailed .*{cause}")

    def test_none_is_shown_if_none_fails(self):
        top = self.run_until("optimised_methods", {"THAW_WAIT": 1})
        self.assertEqual((top["failed_compiles"], top["compile_failure"]), (0, ""))
        self.assertNotIn("\nfailed", self.thaw("top", "--interval", "1ms").stdout)
