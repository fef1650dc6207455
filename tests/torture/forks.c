/* Children of every kind, made while other threads hold the pager's lock. */
#include "torture.h"

#include <spawn.h>
#include <sys/syscall.h>

enum { CHILDREN = 16 };

static pid_t raw_fork(void) {
    return (pid_t)syscall(SYS_fork);
}

static pid_t (*make_child)(void);

static void split(void *child) {
    *(pid_t *)child = make_child();
    exercise(*(pid_t *)child ? 0 : CHURN_COUNT / 2, 24);
}

static void fork_while_paging(pid_t (*how)(void)) {
    struct churners churners;
    make_child = how;
    start_churners(&churners);
    for (unsigned round = 0; round < CHILDREN; round++) {
        pid_t child;
        under(round, split, &child);
        if (child == 0)
            _exit(0);
        reap(child);
    }
    stop_churners(&churners);
}

static void fork_without_handlers(void) {
    fork_while_paging(_Fork);
}

/* glibc does not learn of this child: its thread id and its robust list are stale there. */
static void fork_by_system_call(void) {
    fork_while_paging(raw_fork);
}

static void exercise_in_child(void *first) {
    exercise((unsigned)(uintptr_t)first, 24);
}

static void borrow_memory(void *first) {
    pid_t child = vfork();
    if (child == 0) {
        under(HOLDERS - 1, exercise_in_child, first);
        _exit(0);
    }
    reap(child);
}

/* A vfork child runs in the parent's bodies, and is on no list of the parent's threads. */
static void vfork_while_paging(void) {
    struct churners churners;
    start_churners(&churners);
    for (uintptr_t round = 0; round < CHILDREN; round++) {
        under((unsigned)round % 8, borrow_memory, (void *)(9 * round));
        pid_t child;
        char *arguments[] = {"true", NULL}, *no_variables[] = {NULL};
        REQUIRE(posix_spawnp(&child, "true", NULL, NULL, arguments, no_variables) == 0);
        reap(child);
    }
    stop_churners(&churners);
    exercise_all();
}

static void page_until_killed(void) {
    timer_t timer;
    static unsigned round;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec soon = {.it_value.tv_nsec = 100000 + 7919 * ++round};
    REQUIRE(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, memset(&timer, 0, sizeof timer)) == 0);
    REQUIRE(syscall(SYS_timer_settime, timer, 0, &soon, NULL) == 0);
    for (unsigned first = 0;; first += 8)
        exercise(first, 8);
}

/* The parent pages in before it waits, while the lock's owner is a zombie. Each round frees what the child paged in. */
static void kill_vfork_children(void) {
    for (unsigned round = 0; round < 4 * CHILDREN; round++) {
        int status;
        pid_t child = vfork();
        if (child == 0)
            page_until_killed();
        exercise(round, 24);
        REQUIRE(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    exercise_all();
}

static NOINLINE const void *return_address(void) {
    return __builtin_return_address(0);
}

/* The parent makes no call while its child frees and reuses the zone, so the page of its own code must not change. */
static void compare_code_around_child(void *unused) {
    (void)unused;
    static char before[4096];
    const void *page = (const void *)((uintptr_t)return_address() & -sizeof before);
    int start[2], status;
    REQUIRE(pipe(start) == 0);
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(read(start[0], before, 1) == 1);
        exercise_all();
        exit(0);
    }
    memcpy(before, page, sizeof before);
    REQUIRE(write(start[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    REQUIRE(memcmp(before, page, sizeof before) == 0);
}

static void child_leaves_parent_alone(void) {
    exercise(0, 40);
    under(0, compare_code_around_child, NULL);
    exercise_all();
}

static void *descend(void *generations);

static void fork_and_descend(void *generations) {
    pid_t child = fork();
    if (child == 0) {
        join(start_thread(descend, (uintptr_t)generations - 1));
        exercise(0, 32);
        _exit(0);
    }
    reap(child);
}

static void *descend(void *generations) {
    exercise(32, 32);
    if (generations)
        under((unsigned)(uintptr_t)generations, fork_and_descend, generations);
    return NULL;
}

/* In each child the thread that has the process's id is not on the process's first stack. */
static void fork_from_threads(void) {
    join(start_thread(descend, 4));
    exercise_all();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(fork_without_handlers), SCENARIO(fork_by_system_call),
                                                SCENARIO(vfork_while_paging),    SCENARIO(child_leaves_parent_alone),
                                                SCENARIO(fork_from_threads),     SCENARIO(kill_vfork_children)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
