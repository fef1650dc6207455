"""Garbage stays under its bound and a few collections clear it, at no loss to the host."""
from harness import THAW
from hosts import FORKED, HERE, Hosts

UNLOAD = ["unload"]


class Garbage(Hosts):
    def test_bound(self):
        self.prepare("garbage.c")
        conditions = ["", "blocked_thread", "spinning_thread", "deaf_thread", "busy_thread", "blocked_thread setuid",
                      "blocked_thread undumpable", "large_heap", FORKED, "large_heap spinning_thread",
                      "large_heap waking_thread", "large_heap busy_thread", "large_heap no_clone", "process_vm_readv",
                      "unshare no_kcmp"]
        self.survive("only_unloads", conditions, UNLOAD)
        self.survive("one_small_module", conditions, UNLOAD)
        self.survive("unloads_under_fibers_in_shared_memory", ["large_heap waking_thread"], UNLOAD)

    def test_host_loses_nothing(self):
        self.prepare("garbage.c")
        self.survive("no_child_shows", ["large_heap", FORKED], UNLOAD)
        self.survive("no_descriptor_shows", ["", "large_heap"])
        self.survive("no_descriptor_shows_in_another_process", ["", "no_kcmp", "undumpable setuid"])
        self.survive("sparse_memory", ["", "blocked_thread", "blocked_thread setuid", FORKED], UNLOAD)
        self.survive("sparse_frame", ["", "blocked_thread"], UNLOAD)

    def test_memcheck(self):
        self.prepare("tasks.c")
        if self.preload["LD_PRELOAD"]:
            self.skipTest("Valgrind cannot run AddressSanitizer")
        self.survive("blocked_in_the_body", ["blocked_thread"], under=["valgrind", "-q", "--error-exitcode=9"])

    def test_graphs_of_modules(self):
        self.prepare("graphs.c")
        self.succeed(THAW, "compile", "-O2", HERE / "member.c", "-o", "member.o")
        self.succeed(THAW, "compile", "-O2", "-DWITH_DESTRUCTOR", HERE / "member.c", "-o", "destructor.o")
        self.survive("random_claims", ways=UNLOAD)
