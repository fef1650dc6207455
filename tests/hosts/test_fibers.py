"""A parked fiber keeps its code wherever its stack lies and however it was switched, and other code still goes."""
from hosts import FORKED, Hosts


class Fibers(Hosts):
    def setUp(self):
        super().setUp()
        self.prepare("fibers.c")

    def test_places(self):
        for place in ("heap", "shared_memory", "transparent_huge_pages", "not_forked", "wiped_on_fork", "read_only",
                      "unreadable", "shared_and_unreadable", "above_a_guard", "carved_below", "carved_above"):
            self.survive(place, ["", "undumpable setuid"])
            self.survive(place, [FORKED], ["unload"])
        self.survive("heap", ["spinning_thread", FORKED], ["evict"])

    def test_reserved_huge_pages(self):
        self.survive("reserved_huge_pages", ["", FORKED])

    def test_switches(self):
        for switch in ("switched_in_the_module", "born_on_a_signal_stack", "preempted"):
            self.survive(switch, ["", "large_heap"])

    def test_copies(self):
        self.survive("copied", ["", FORKED])
        self.survive("copied_to_an_old_threads_stack")
        self.survive("copy_keeps_moving", ["large_heap"])
        self.survive("copy_dodges_the_fork", ["large_heap"], ["unload"])
