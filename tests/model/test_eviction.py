"""Spin finds no error in the model of eviction, and finds one as soon as any safeguard is taken out."""
import re
import shutil
from pathlib import Path

from harness import Case

MODEL = Path(__file__).resolve().parent / "eviction.pml"
FREED_UNDER_A_THREAD = r"place\[0\]==|resident"
WAITS_FOR_EVER = r"holder=="


class Model(Case):
    def search(self, *switches):
        if not shutil.which("spin"):
            self.skipTest("spin is not installed")
        self.succeed("spin", *(f"-D{switch}" for switch in switches), "-a", MODEL)
        # `provided` clauses rule out partial order reduction. -E: threads that a fork leaves behind never end.
        self.succeed("cc", "-w", "-DSAFETY", "-DNOREDUCE", "pan.c", "-o", "pan")
        return self.succeed("./pan", "-E", "-n", "-m100000")

    def test_protocol_is_safe(self):
        for switch in ("WITH_PASSER_BY", "WITH_SIGNAL", "WITH_FORK"):
            with self.subTest(switch):
                report = self.search(switch)
                self.assertIn("errors: 0", report)
                self.assertNotRegex(report, "Search not completed|too small")
                self.assertGreater(int(re.search(r"(\d+) states, stored", report)[1]), 100000)

    def test_each_safeguard_is_needed(self):
        for switch, assertion in (("WITHOUT_SCAN", FREED_UNDER_A_THREAD),
                                  ("WITHOUT_DID_NOT_RUN_CHECK", FREED_UNDER_A_THREAD),
                                  ("WITHOUT_THREAD_LIST_CHECK WITH_PASSER_BY", FREED_UNDER_A_THREAD),
                                  ("WITHOUT_BARRIER", FREED_UNDER_A_THREAD),
                                  ("WITHOUT_SIGNAL_MASK WITH_SIGNAL", WAITS_FOR_EVER),
                                  ("WITHOUT_FORK_RESET WITH_FORK", WAITS_FOR_EVER)):
            with self.subTest(switch):
                self.assertRegex(self.search(*switch.split()), rf"assertion violated \(*({assertion})")

    def test_bodies_are_freed(self):
        for switch in ("NEVER_FREES_AMONG_BUSY_THREADS", "NEVER_FREES_BESIDE_A_BLOCKED_THREAD"):
            with self.subTest(switch):
                self.assertRegex(self.search(switch), r"assertion violated \(*activity")
