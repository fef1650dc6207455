"""A thread or a process that is inside a module keeps it, whatever the kernel shows or hides."""
from hosts import FORKED, Hosts


class Tasks(Hosts):
    def setUp(self):
        super().setUp()
        self.prepare("tasks.c")

    def test_threads(self):
        self.survive("blocked_in_the_body", ["", "undumpable", "setuid", "blocked_thread setuid", FORKED])
        self.survive("spinning_in_the_body", ["", "deaf_thread", "setuid"])
        self.survive("no_call_is_interrupted", ways=["unload"])
        self.survive("neighbour_comes_and_goes", ways=["unload"])

    def test_lent_data(self):
        for scenario in ("lent_to_the_caller", "lent_to_a_blocked_thread", "lent_to_a_fiber"):
            self.survive(scenario, ways=["unload"])

    def test_processes_that_share_the_memory(self):
        self.survive("blocked_child", ["", "blocked_thread", "unshare no_kcmp"])
        self.survive("spinning_child", ["", "blocked_thread"], cause="thread_running")
        self.survive("spinning_orphan", ["", "blocked_thread", "unshare", "blocked_thread no_kcmp"],
                     cause="thread_running")
        self.survive("blocked_orphan", ["", "blocked_thread"])
        self.survive("thread_of_a_child", ["", "blocked_thread"], cause="thread_foreign")

    def test_what_the_kernel_hides(self):
        self.survive("return_probe", cause="return_probe")
        self.survive("no_schedstat")
        self.survive("foreign_proc")
        self.survive("uncounted_thread", ["unshare no_kcmp"], cause="thread_list")
        self.survive("unseen_thread", ["no_clone"], cause="thread_list")
        self.survive("unseen_thread", ["process_vm_readv"], cause="thread_unreadable")
