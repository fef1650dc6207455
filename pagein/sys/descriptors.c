#include "pagein/sys/descriptors.h"

#include "pagein/sys/isolated.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/valgrind.h"

#include <sys/resource.h>

/* On a large machine a first search takes milliseconds, which a short-lived process is spared. */
enum { RUNS_BEFORE_SEARCH = 4, QUESTIONS_BEFORE_SEARCH = 32 };

struct task {
    void (*work)(void *argument);
    void *argument;
};

static bool are_private, is_alone;
static int64_t cpu_time;
static bool has_searched;             /* since the last fork */
static unsigned unsearched_runs;      /* of isolated work, while a search was lacking */
static unsigned unanswered_questions; /* calls of descriptors_sharing() since the first of those */
static enum sharing sharing;

/* Negative if the kernel will not say. */
static long count_page_faults(void) {
    struct rusage usage = {0};
    return kernel(getrusage, RUSAGE_THREAD, &usage) ? -1 : usage.ru_minflt + usage.ru_majflt;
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
    return has_faulted || !counts_faults || before < 0;
}

static void search_for_sharers(void *unused) {
    (void)unused;
    sharing = sharers_search() ? sharers_of_descriptors() : SHARING_UNKNOWN;
    has_searched = true;
    unsearched_runs = unanswered_questions = 0;
}

enum sharing descriptors_sharing(bool may_search) {
    if (runs_on_valgrind())
        return SHARING_NONE;
    /* Page-ins are slower until there has been a search, so one of them makes it. That starts a thread, which a page-in
     * may do only where a proof has done so. */
    if (!has_searched && unsearched_runs && ++unanswered_questions >= QUESTIONS_BEFORE_SEARCH)
        may_search = true;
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
    size_t thread_count = proc_thread_count();
    /* A task that shares the memory may have the table too, and its birth leaves no page write-protected. */
    enum sharing company = others_are_parked  ? SHARING_NONE
                           : thread_count > 1 ? SHARING_CERTAIN
                                              : proc_memory_sharing();
    bool is_worth_search = others_are_parked || unsearched_runs >= RUNS_BEFORE_SEARCH;
    if (company != SHARING_NONE || descriptors_sharing(is_worth_search) != SHARING_NONE) {
        unsearched_runs += !has_searched;
        is_alone = thread_count == 1 && company != SHARING_CERTAIN;
        bool has_run = run_isolated(run_timed, &task);
        is_alone = false;
        /* A mere doubt must not stop all freeing in a sandbox that allows no thread. */
        if (has_run || company == SHARING_CERTAIN || descriptors_sharing(true) == SHARING_CERTAIN)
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
    unsearched_runs = unanswered_questions = 0;
    known_processes = (struct list){0};
}
