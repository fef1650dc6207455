/*
 * Page-in must not open the process's memory in a descriptor table that another task shares. A race for the descriptor
 * is seldom won, so a filter ends the process at the write itself.
 */
#include "restrict.h"

static void forbid_pwrite(void) {
    if (!filter_system_call(SYS_pwrite64, 0, 0, SECCOMP_RET_KILL_PROCESS))
        _exit(UNAVAILABLE);
}

static void beside_threads(void) {
    struct churners churners;
    start_churners(&churners);
    forbid_pwrite();
    exercise_all();
    stop_churners(&churners);
}

static int sleep_for_ever(void *has_started) {
    ADD(*(int *)has_started, 1);
    for (;;)
        syscall(SYS_pause);
}

/* glibc still takes the process for single-threaded. */
static void beside_a_raw_thread(void) {
    enum { FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD };
    static char stack[1 << 16] __attribute__((aligned(16)));
    static int has_started;
    if (unshare(CLONE_VM) != 0) /* by which the pager finds such a thread */
        _exit(UNAVAILABLE);
    REQUIRE(clone(sleep_for_ever, stack + sizeof stack, FLAGS, &has_started) > 0);
    while (!LOAD(has_started))
        sched_yield();
    forbid_pwrite();
    exercise_all();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(beside_threads), SCENARIO(beside_a_raw_thread)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
