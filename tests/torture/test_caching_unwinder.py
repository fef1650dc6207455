"""An unwinder that caches by address stays right when addresses are reused."""
import ctypes.util

from scenarios import MANY, Torture


class CachingUnwinder(Torture):
    def test_eviction(self):
        if ctypes.util.find_library("unwind-x86_64") is None:
            self.skipTest("it needs libunwind.so.8")
        self.prepare("caching_unwinder.c", ["object", "packed"])
        for scenario in ("walk_through_each", "walk_beside_a_thread"):
            # A scan of memory takes the cache's return addresses for frames, and so keeps the bodies that it names.
            self.survive(scenario, {"THAW_STRESS": 1},
                         lambda statistics: self.assertGreater(statistics["evictions"], MANY))
            self.survive(scenario, {"THAW_STRESS": 1, "THAW_STACKS": "threads"},
                         lambda statistics: self.assertGreater(statistics["evictions"], 100))
        self.survive("trace_through_each", {"THAW_STRESS": 1},
                     lambda statistics: self.assertGreater(statistics["evictions"], 100))
