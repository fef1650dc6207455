"""What the tests of the tiers share."""
from pathlib import Path

from harness import BIN, CLANG, LIB, ROOT, THAW
from modes import ModeCase

PROGRAMS = Path(__file__).resolve().parent / "programs"
CC = BIN / "thaw-cc"
API = [f"-I{ROOT / 'include'}"]
LIBTHAW = [f"-L{LIB}", "-lthaw", f"-Wl,-rpath,{LIB}"]

FIRST_TIER = {"THAW_LAZY": 1, "THAW_THRESHOLD": 10**12}
# Waiting makes even the shortest program reach the optimising tier.
EVERY_TIER = {"THAW_LAZY": 1, "THAW_TIER": 1, "THAW_THRESHOLD": 1, "THAW_WAIT": 1}
NO_HELPER = {"THAW_HELPER": BIN / "missing"}


class TieredCase(ModeCase):
    def lazy(self, source, *flags):
        """Returns the command that runs a program from its bitcode."""
        self.succeed(CLANG, "-O2", "-fPIC", *API, *flags, "-emit-llvm", "-c", source, "-o", f"{source.stem}.bc")
        return [THAW, "run", f"{source.stem}.bc", "-lm", "--"]

    def precompiled(self, source, *flags):
        self.succeed(CC, "-O2", "-fthaw-ir", *API, source, *flags, "-lm", "-o", source.stem)
        return [self.work / source.stem]

    def count(self, *command, env, expected=None):
        """Returns the sums of the counters of the command's processes."""
        output, statistics = self.observe(*command, env=env)
        if expected is not None:
            self.assertEqual(output, expected)
        return {name: sum(one[name] for one in statistics)
                for name, value in statistics[0].items() if isinstance(value, int)}
