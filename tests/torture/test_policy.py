"""The budget and the idle time do what they promise, by the statistics."""
from scenarios import Torture

KIB = 1024
LARGE_METHODS, LARGE_SIZE = 64, 4000


class Policy(Torture):
    def test_policy(self):
        self.prepare("policy.c", ["object", "packed"])
        self.survive("larger_than_budget", {"THAW_BUDGET": "32K"}, self.ran_above_budget)
        self.survive("large_working_set", {"THAW_BUDGET": "128K"}, self.backed_off)
        self.survive("goes_idle", {"THAW_IDLE": "0.1"}, self.shrank)
        self.survive("fragmented_zone", {"THAW_IDLE": "0.1"}, self.compacted)

    def ran_above_budget(self, statistics):
        self.assertGreater(statistics["peak_resident_bytes"], 300000)
        self.assertGreater(statistics["freed_bytes"], 300000)

    def backed_off(self, statistics):
        self.assertGreater(statistics["back_offs"], 0)
        self.assertGreater(statistics["excess_bytes"], 0)
        # Thrashing would page in on each of the 2,000 rounds.
        self.assertLess(statistics["page_ins"], 100 * LARGE_METHODS)

    def shrank(self, statistics):
        self.assertGreater(statistics["freed_bytes"], LARGE_METHODS * LARGE_SIZE)
        self.assertLess(statistics["resident_bytes"], 32 * KIB)

    def compacted(self, statistics):
        self.shrank(statistics)
        self.assertGreater(statistics["moves"], 0)
