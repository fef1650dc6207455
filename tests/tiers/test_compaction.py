"""The cache drops the profiling code that it no longer needs, and keeps the rest."""
import time

from tiered import NO_HELPER, PROGRAMS, TieredCase


class Compaction(TieredCase):
    def wait_for(self, is_reached):
        deadline = time.monotonic() + 200
        while not is_reached():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)

    def test_a_settled_entry_shrinks(self):
        command = self.precompiled(PROGRAMS / "hot_and_cold.c")
        env = {"THAW_TIER": 1, "THAW_CACHE": self.work / "cache", **self.sanitizer()}

        def cached(*tiers):
            """Without a helper, a run shows the cache and leaves it as it is."""
            counts = self.count(*command, env={**env, **NO_HELPER})
            return sum(counts[f"{tier}_methods"] for tier in tiers)

        self.succeed(*command, env=env)
        self.wait_for(lambda: cached("profiling", "optimised") >= 21)
        entry = max((self.work / "cache").glob("*.thaw"), key=lambda path: path.stat().st_size)
        size = entry.stat().st_size
        self.succeed(*command, env=env)
        self.wait_for(lambda: entry.stat().st_size < size)
        self.wait_for(lambda: cached("optimised") and not cached("profiling"))
