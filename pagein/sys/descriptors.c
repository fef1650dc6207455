#include "pagein/sys/descriptors.h"

#include "pagein/sys/isolated.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/valgrind.h"

#include <sys/resource.h>

struct task {
    void (*work)(void *argument);
    void *argument;
};

static bool are_private, is_alone;
static int64_t cpu_time;
static bool has_searched; /* since the last fork */
static enum sharing sharing;

static long count_page_faults(void) {
    struct rusage usage = {0};
    kernel(getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* Whether the memory may have been copied since the last call. No handler tells of a bare clone(), but it leaves each
 * page write-protected. A sandbox that counts no faults shows itself at the first call, which touches a new page. */
static bool may_have_forked(void) {
    static volatile uint8_t canary[PAGE] __attribute__((aligned(PAGE)));
    static bool counts_faults;
    long before = count_page_faults();
    canary[0]++;
    bool has_faulted = count_page_faults() != before;
    counts_faults |= has_faulted;
    return has_faulted || !counts_faults;
}

static void search_for_sharers(void *unused) {
    (void)unused;
    sharing = sharers_search() ? sharers_of_descriptors() : SHARING_UNKNOWN;
    has_searched = true;
}

enum sharing descriptors_sharing(bool may_search) {
    if (runs_on_valgrind())
        return SHARING_NONE;
    if ((has_searched || may_search) && may_have_forked())
        has_searched = false;
    if (!has_searched && may_search && !run_isolated(search_for_sharers, NULL))
        search_for_sharers(NULL);
    return has_searched ? sharing : SHARING_UNKNOWN;
}

static void run_timed(void *argument) {
    const struct task *task = argument;
    task->work(task->argument);
    cpu_time += read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static bool run_privately(bool others_are_parked, struct task task) {
    bool has_no_company = proc_thread_count() <= 1 && proc_memory_sharing() != SHARING_CERTAIN;
    enum sharing danger = has_no_company || others_are_parked ? descriptors_sharing(true) : SHARING_CERTAIN;
    if (danger != SHARING_NONE) {
        is_alone = has_no_company;
        bool has_run = run_isolated(run_timed, &task);
        is_alone = false;
        /* A mere doubt must not stop all freeing in a sandbox that allows no thread. */
        if (has_run || danger == SHARING_CERTAIN)
            return has_run;
    }
    task.work(task.argument);
    return true;
}

bool with_private_descriptors_unless(bool others_are_parked, void (*work)(void *argument), void *argument) {
    bool were_private = are_private, has_run = true;
    are_private = true;
    /* Valgrind's threads hand each other a lock through a pipe, so they must all share one table. */
    if (were_private || runs_on_valgrind())
        work(argument);
    else
        has_run = run_privately(others_are_parked, (struct task){work, argument});
    are_private = were_private;
    return has_run;
}

bool private_thread_is_alone(void) {
    return is_alone;
}

bool runs_alone(void) {
    return is_alone || (proc_thread_count() == 1 && proc_memory_sharing() != SHARING_CERTAIN);
}

int64_t private_threads_cpu_time(void) {
    return cpu_time;
}

void descriptors_forget_after_fork(void) {
    are_private = is_alone = has_searched = false;
    known_processes = (struct list){0};
}
