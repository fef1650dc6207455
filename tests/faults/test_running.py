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

        def listed(text):
            """A process that fails to tidy the file leaves its marks there."""
            self.assertTrue(text.startswith(b"# thaw profile 1\n"))
            return {line for line in text.splitlines() if line and not line.startswith(b"#")}

        def check(run, clean):
            self.assertEqual(sorted(run.files), ["profile", "sample"])
            self.assertIn(listed(run.files["profile"]), (listed(old), listed(clean.files["profile"])))
            is_unchanged = listed(run.files["profile"]) == listed(old)
            self.assertTrue(run.stderr or not is_unchanged, "a silent failure")
            return run.files["profile"] != clean.files["profile"]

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
