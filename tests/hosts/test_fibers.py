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
        self.survive("shared_memory", ["large_heap waking_thread"])

    def test_reserved_huge_pages(self):
        self.survive("reserved_huge_pages", ["", FORKED])

    def test_switches(self):
        for switch in ("switched_in_the_module", "born_on_a_signal_stack", "preempted"):
            self.survive(switch, ["", "large_heap"])

    def test_frames_below_another_threads_stack_pointer(self):
        self.survive("carved_below_and_taken_over", ["", "large_heap"])

    def test_a_fiber_that_shows_only_in_a_register(self):
        self.survive("hidden_on_a_spinning_thread", ["large_heap"], ["unload"])


class Copies(Hosts):
    def setUp(self):
        super().setUp()
        self.prepare("copies.c")

    def test_at_rest(self):
        self.survive("copied", ["", FORKED])
        self.survive("copied_to_an_old_threads_stack")

    def test_moved_by_a_thread(self):
        self.survive("copy_keeps_moving", ["large_heap"])
        self.survive("copy_keeps_moving_in_shared_memory", ["large_heap"])

    def test_moved_out_of_memory_that_a_fork_does_not_copy(self):
        for how in ("the_fork", "in_large_shared_memory", "in_large_wiped_memory", "in_ever_new_memory",
                    "in_memory_that_goes", "beside_a_waking_thread"):
            self.survive(f"copy_dodges_{how}", ["large_heap"], ["unload"])
