"""A linked program that meets a fault in the runtime runs on, or else ends with the reason. It never goes wrong."""
import signal

from harness import BIN, THAW
from injection import SAMPLE, FaultCase


class Running(FaultCase):
    def setUp(self):
        super().setUp()
        self.succeed(BIN / "thaw-cc", "-O2", SAMPLE, "-o", "sample")

    def test_recording_a_profile_loses_no_name(self):
        old = b"# thaw profile 1\nearlier\n"
        self.write("profile", old)

        def check(run, clean):
            self.assertEqual(sorted(run.files), ["profile", "sample"])
            self.assertIn(run.files["profile"], (old, clean.files["profile"]))
            is_unchanged = run.files["profile"] == old
            self.assertTrue(run.stderr or not is_unchanged, "a silent failure")
            return is_unchanged

        self.for_each_fault(["./sample"], {"THAW_PROFILE": "profile"}, check)

    def test_paging(self):
        self.succeed(THAW, "pack", "sample")

        def check(run, clean):
            if run.status:
                self.assertEqual(run.status, -signal.SIGABRT)
                self.assertRegex(run.stderr, r"thaw: \S")
            else:
                self.assertEqual(run.stdout, clean.stdout)
            return bool(run.status)

        self.for_each_fault(["./sample"], {"THAW_STRESS": 2}, check)
