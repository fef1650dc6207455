#include "pagein/sys/descriptors.h"

#include "pagein/sys/isolated.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/valgrind.h"

struct task {
    void (*work)(void *argument);
    void *argument;
};

static bool are_private;
static int64_t cpu_time;

static void run_timed(void *argument) {
    const struct task *task = argument;
    task->work(task->argument);
    cpu_time += read_clock(CLOCK_THREAD_CPUTIME_ID);
}

bool with_private_descriptors_unless(bool others_are_parked, void (*work)(void *argument), void *argument) {
    bool were_private = are_private, has_run = true;
    are_private = true;
    /* Valgrind's threads hand each other a lock through a pipe, so they must all share one table. */
    if (were_private || others_are_parked || (proc_thread_count() <= 1 && !proc_memory_is_shared()) ||
        runs_on_valgrind())
        work(argument);
    else
        has_run = run_isolated(run_timed, &(struct task){work, argument});
    are_private = were_private;
    return has_run;
}

int64_t private_threads_cpu_time(void) {
    return cpu_time;
}

void descriptors_forget_after_fork(void) {
    are_private = false;
}
