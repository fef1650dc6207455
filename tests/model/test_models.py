"""Spin finds no error in the models, and finds one as soon as any safeguard or assumption is taken out."""
import re
import shutil
from pathlib import Path

from harness import Case

MODELS = Path(__file__).resolve().parent
FREED_UNDER_A_THREAD = r"place\[0\]==|resident"
FREED_UNDER_A_FIBER = r"fiber=="
WAITS_FOR_EVER = r"holder=="


class Models(Case):
    def build(self, model):
        if not shutil.which("spin"):
            self.skipTest("spin is not installed")
        self.succeed("spin", "-a", MODELS / model)
        # `provided` clauses rule out partial order reduction.
        self.succeed("cc", "-w", "-O1", "-DSAFETY", "-DNOREDUCE", "pan.c", "-o", "pan")

    def search(self, switches):
        # -E: threads never end once a fork has left them behind, or the module has been freed.
        return self.succeed("./pan", "-E", "-n", "-w22", "-m100000", env=dict.fromkeys(switches.split(), 1))

    def assert_no_error(self, *searches, least_states=100000):
        for switches in searches:
            with self.subTest(switches):
                report = self.search(switches)
                self.assertIn("errors: 0", report)
                self.assertNotRegex(report, "Search not completed|too small")
                self.assertGreater(int(re.search(r"(\d+) states, stored", report)[1]), least_states)

    def assert_violated(self, assertion, *searches):
        for switches in searches:
            with self.subTest(switches):
                self.assertRegex(self.search(switches), rf"assertion violated [ !(]*({assertion})")

    def test_eviction(self):
        self.build("eviction.pml")
        self.assert_no_error("WITH_PASSER_BY", "WITH_SIGNAL", "WITH_FORK WITH_SIGNAL")
        self.assert_violated(FREED_UNDER_A_THREAD, "WITHOUT_SCAN", "WITHOUT_SIGNAL_FRAME", "WITHOUT_DID_NOT_RUN_CHECK",
                             "WITHOUT_THREAD_LIST_CHECK WITH_PASSER_BY", "WITHOUT_BARRIER", "WITHOUT_NEXT_EPOCH",
                             "WITHOUT_FRESH_CHECKS")
        self.assert_violated(WAITS_FOR_EVER, "WITHOUT_SIGNAL_MASK WITH_SIGNAL", "WITHOUT_FORK_RESET WITH_FORK")
        self.assert_violated("activity", "NEVER_FREES_AMONG_BUSY_THREADS", "NEVER_FREES_BESIDE_A_BLOCKED_THREAD")
        self.assert_violated("proved_epoch", "NEVER_FREES_BY_AN_EARLIER_PROOF")
        # Beside a thread that spins, a body is freed only thanks to interrupts.
        self.assert_violated("activity", "NEVER_FREES_AMONG_BUSY_THREADS WITH_SPINNER")
        self.assert_no_error("NEVER_FREES_AMONG_BUSY_THREADS WITH_SPINNER NO_INTERRUPTS", least_states=100)

    def test_fibers(self):
        self.build("fibers.pml")
        inexact_assumptions = ["ALLOW_COVERING_TWICE", "ALLOW_UNARMED_TAIL_CALL", "ALLOW_FOREIGN_RESUME",
                               "WITH_UNINHERITED_HEAP ALLOW_UNSEEN_COPY"]
        self.assert_no_error("", "NO_COVERING WITHOUT_SECOND_PROOF", "WITH_UNINHERITED_HEAP",
                             " ".join(["ONLY_EXACT", *inexact_assumptions]))
        self.assert_violated(FREED_UNDER_A_FIBER, "WITHOUT_MEMORY_SCAN", "WITHOUT_STILLNESS_CHECK",
                             "WITHOUT_ATOMIC_COPY", "WITHOUT_STILLNESS_AT_FORK", "WITHOUT_STALE_ADDRESS",
                             "WITHOUT_SECOND_PROOF", "WITHOUT_SAVED_SP_SEARCH", "WITHOUT_WAKE_CHECK",
                             "WITHOUT_RECHECK_IN_PAGER", "WITHOUT_ARMING", "WITHOUT_KEEP_ON_CALL",
                             "WITH_UNINHERITED_HEAP WITHOUT_SIGHTINGS",
                             "ONLY_EXACT ALLOW_FOREIGN_RESUME WITHOUT_USE_CHECK")
        self.assert_violated(FREED_UNDER_A_FIBER, "ONLY_EXACT ALLOW_SP_IN_REGISTER", *inexact_assumptions)
        self.assert_violated("activity", "NEVER_FREES_AMONG_SPINNING_THREADS")
        self.assert_violated("runner", "NEVER_FREES_BESIDE_A_PARKED_FIBER")
        self.assert_violated("has_address", "NEVER_FREES_PAST_A_STALE_ADDRESS")
