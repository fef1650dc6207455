"""Builds one of this folder's hosts, and runs its scenarios. See host.h."""
from pathlib import Path

from harness import CLANG, LIB, ROOT, THAW, Case

HERE = Path(__file__).resolve().parent
UNAVAILABLE = 77
BOTH = ("evict", "unload")
# Another thread rules out one long scan, so these bring about the forked one.
FORKED = "large_heap blocked_thread"


class Hosts(Case):
    def prepare(self, host):
        self.succeed(THAW, "compile", "-O2", HERE / "guest.c", "-o", "guest.o")
        self.succeed(THAW, "compile", "-O2", HERE / "assembly_guest.c", "-o", "assembly_guest.o")
        self.succeed(CLANG, "-O1", "-pthread", HERE / host, f"-I{ROOT / 'include'}", f"-L{LIB}", "-lthaw",
                     f"-Wl,-rpath,{LIB}", "-o", "host")
        self.work.chmod(0o755)  # for a host that changes its user
        self.preload = self.sanitizer()

    def survive(self, scenario, conditions=("",), ways=BOTH, cause=None, under=()):
        """`cause` is a reason for keeping code, which the counters must show."""
        env = {**self.preload, "ASAN_OPTIONS": "detect_leaks=0", **({"THAW_STATS": "stats"} if cause else {})}
        for condition in conditions:
            for way in ways:
                with self.subTest(scenario, way=way, condition=condition):
                    done = self.attempt(*under, "./host", scenario, way, *condition.split(), env=env, timeout=120)
                    if done.returncode == UNAVAILABLE:
                        self.skipTest("this needs root, or more of the kernel")
                    self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
                    if cause:
                        self.assertGreater(self.read_json("stats")["kept"][cause], 0)
