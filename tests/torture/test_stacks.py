"""No body is freed while a frame of it waits anywhere: in a thread, under a signal handler or in a fiber."""
from scenarios import HERE, MANY, Torture


class Stacks(Torture):
    def test_threads(self):
        self.prepare("threads.c")
        for scenario in ("thread_churn", "exited_main_thread", "supplied_stacks", "cut_stacks"):
            self.survive_stress(scenario)
        self.survive_stress("raw_clone_thread")
        self.survive("exited_main_thread", {"THAW_IDLE": "0.05"}, lambda one: self.assertGreater(one["methods"], MANY))
        self.survive("spinning_thread", {"THAW_STRESS": 7},
                     lambda one: self.assertGreater(one["kept"]["thread_running"], 0))

    def test_signals(self):
        self.prepare("signals.c")
        for scenario in ("waiting_for_signals", "carved_alternate_stack", "heap_alternate_stack",
                         "disarmed_alternate_stack", "storm", "escaping_handler", "single_step"):
            self.survive_stress(scenario)

    def test_fibers(self):
        self.prepare("fibers.c")
        for scenario in ("switched_by_longjmp", "moving_between_threads"):
            self.survive_stress(scenario)

    def test_stacks_that_nothing_announces(self):
        self.prepare("hidden_stacks.c")
        self.native_library(HERE / "fiber_library.c", "libfiber.so")
        self.native_library(self.write("plain.c", "int plain(void) { return 1; }"), "libplain.so")
        for scenario in ("carved_coroutines", "library_opened_later", "libraries_come_and_go", "switched_in_assembly"):
            self.survive_stress(scenario)
        self.survive("carved_coroutines", {"THAW_STRESS": 7, "THAW_STACKS": "threads"},
                     lambda one: self.assertGreater(one["evictions"], MANY))
