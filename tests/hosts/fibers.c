/* Fibers of every make, with nothing registered, parked inside a guest. */
#include "host.h"

#include <alloca.h>
#include <setjmp.h>
#include <sys/time.h>

static void finish_fiber(char *stack) {
    resume();
    explicit_bzero(stack, STACK_SIZE);
    expect_freed();
}

static void park_on(char *stack, int protection) {
    load(&guest, "call");
    start_fiber(stack, yield_in_guest);
    if (protection != (PROT_READ | PROT_WRITE))
        REQUIRE(mprotect(stack, STACK_SIZE, protection) == 0);
    expect_kept();
    if (protection != (PROT_READ | PROT_WRITE))
        REQUIRE(mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
    finish_fiber(stack);
}

/* ---- Where the stack lies ---- */

static char *advised(size_t size, int advice) {
    char *memory = (char *)(((uintptr_t)map(2 * size, MAP_PRIVATE) + size - 1) & -size);
    if (madvise(memory, size, advice))
        _exit(UNAVAILABLE);
    return memory;
}

#define PLACE(name, stack, protection)                                                                                 \
    static void name(void) {                                                                                           \
        park_on(stack, protection);                                                                                    \
    }

PLACE(heap, malloc(STACK_SIZE), PROT_READ | PROT_WRITE)
PLACE(shared_memory, map(STACK_SIZE, MAP_SHARED), PROT_READ | PROT_WRITE)
PLACE(transparent_huge_pages, advised(2 * MIB, MADV_HUGEPAGE), PROT_READ | PROT_WRITE)
PLACE(reserved_huge_pages, map(2 * MIB, MAP_PRIVATE | MAP_HUGETLB), PROT_READ | PROT_WRITE)
PLACE(not_forked, advised(STACK_SIZE, MADV_DONTFORK), PROT_READ | PROT_WRITE)
PLACE(wiped_on_fork, advised(STACK_SIZE, MADV_WIPEONFORK), PROT_READ | PROT_WRITE)
PLACE(read_only, map(STACK_SIZE, MAP_PRIVATE), PROT_READ)
PLACE(shared_and_unreadable, map(STACK_SIZE, MAP_SHARED), PROT_NONE)
PLACE(unreadable, map(STACK_SIZE, MAP_PRIVATE), PROT_NONE)

/* The guard is a marker in the page tables, in the middle of one mapping. */
static void above_a_guard(void) {
    enum { GUARD_INSTALL = 102 };
    char *memory = memset(map(2 * STACK_SIZE, MAP_PRIVATE), 1, 2 * STACK_SIZE);
    if (madvise(memory + STACK_SIZE - PAGE, PAGE, GUARD_INSTALL))
        _exit(UNAVAILABLE);
    park_on(memory + STACK_SIZE, PROT_READ | PROT_WRITE);
}

static NOINLINE void start_far_below(void) {
    char *stack = alloca(3 * STACK_SIZE);
    start_fiber(stack, yield_in_guest);
    __asm__ volatile("" : : "r"(stack));
}

static void carved_below(void) {
    load(&guest, "call");
    start_far_below();
    expect_kept();
    resume();
    expect_freed();
}

static void collect_and_yield(void) {
    expect_kept();
    yield();
}

static char *carved;

static void start_collecting_fiber(void) {
    start_fiber(carved, collect_and_yield);
}

/* The fiber collects, so it is the thread's own frames that lie below the stack pointer. */
static void carved_above(void) {
    carved = alloca(STACK_SIZE);
    load(&guest, "call");
    CALL((void (*)(void)), start_collecting_fiber);
    expect_freed();
}

/* ---- How it is switched ---- */

static void switch_in_guest(void) {
    CALL((void **, void *), &fiber_sp, scheduler_sp);
}

static void switched_in_the_module(void) {
    char *stack = malloc(STACK_SIZE);
    load(&guest, "switch_inline");
    start_fiber(stack, switch_in_guest);
    expect_kept();
    resume();
    explicit_bzero(stack, STACK_SIZE);
    /* Code that lets a label out is pinned, and goes only with its module. */
    if (is_unloading)
        expect_freed();
}

static jmp_buf scheduler, coroutine;

static void yield_by_longjmp(void) {
    if (!_setjmp(coroutine))
        _longjmp(scheduler, 1);
}

static void become_coroutine(int number) {
    (void)number;
    if (!_setjmp(coroutine))
        return;
    CALL((void (*)(void)), yield_by_longjmp);
    _longjmp(scheduler, 1);
}

static NOINLINE void resume_by_longjmp(void) {
    if (!_setjmp(scheduler))
        _longjmp(coroutine, 1);
}

static void born_on_a_signal_stack(void) {
    char *stack = malloc(STACK_SIZE);
    load(&guest, "call");
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL) == 0);
    on_signal(SIGUSR1, become_coroutine, SA_ONSTACK);
    raise(SIGUSR1);
    REQUIRE(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    resume_by_longjmp();
    expect_kept();
    resume_by_longjmp();
    explicit_bzero(stack, STACK_SIZE);
    expect_freed();
}

static volatile int gate;

static void preempt(int number) {
    (void)number;
    if (gate != 1)
        return;
    gate = 2;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    yield();
}

static void spin_in_guest(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    CALL((volatile int *), &gate);
}

static void preempted(void) {
    char *stack = malloc(STACK_SIZE);
    load(&guest, "spin");
    on_signal(SIGALRM, preempt, 0);
    start_fiber(stack, spin_in_guest);
    expect_kept();
    finish_fiber(stack);
}

/* ---- Stacks that are copied ---- */

enum { COPY_SIZE = 2 * KIB };

static char *run_stack, *copy;

/* Word by word, since memcpy() would leave the last of them in registers, which a signal saves. */
static void move_copy(char *to) {
    volatile uint64_t *source = (uint64_t *)copy, *target = (uint64_t *)to;
    for (size_t i = 0; to != copy && i < COPY_SIZE / sizeof *source; i++) {
        target[i] = source[i];
        source[i] = 0;
    }
    copy = to;
}

static void park_and_copy(char *to) {
    run_stack = malloc(STACK_SIZE);
    load(&guest, "call");
    start_fiber(run_stack, yield_in_guest);
    copy = run_stack + STACK_SIZE - COPY_SIZE;
    move_copy(to);
    explicit_bzero(run_stack, STACK_SIZE);
}

static void copy_back_and_finish(void) {
    move_copy(run_stack + STACK_SIZE - COPY_SIZE);
    finish_fiber(run_stack);
}

static void copied(void) {
    park_and_copy(malloc(COPY_SIZE));
    expect_kept();
    copy_back_and_finish();
}

static void *do_nothing(void *unused) {
    return unused;
}

/* The memory still holds the thread's control block, but what lies below that is no longer dead. */
static void copied_to_an_old_threads_stack(void) {
    char *memory = map(STACK_SIZE, MAP_PRIVATE);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, memory, STACK_SIZE);
    REQUIRE(pthread_create(&thread, &attributes, do_nothing, NULL) == 0);
    join(thread);
    park_and_copy(memory);
    expect_kept();
    copy_back_and_finish();
}

static char low_place[COPY_SIZE] __attribute__((aligned(8)));

static void *keep_moving(void *high_place) {
    while (!gate)
        move_copy(copy == low_place ? high_place : low_place);
    return NULL;
}

static void copy_keeps_moving(void) {
    park_and_copy(low_place);
    pthread_t thread = start_thread(keep_moving, (uintptr_t)map(COPY_SIZE, MAP_PRIVATE));
    for (int i = 0; i < 3; i++)
        expect_kept();
    REQUIRE(thaw_statistic("forked_scans") > 0);
    gate = 1;
    join(thread);
    copy_back_and_finish();
}

/* At each fork the copy lies where the child cannot see it, and it has left by the time that the child is done. */
static void copy_dodges_the_fork(void) {
    char *hidden = advised(PAGE, MADV_DONTFORK);
    park_and_copy(hidden);
    let_go(&guest);
    for (int64_t forks = 0; forks < 4; forks++) {
        for (move_copy(hidden); thaw_statistic("forked_scans") == forks;)
            make_garbage();
        move_copy(low_place);
        siginfo_t child;
        waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | __WALL);
        usleep(20000);
        make_garbage();
        REQUIRE(!guest.is_freed);
    }
    copy_back_and_finish();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(heap),
                                                SCENARIO(shared_memory),
                                                SCENARIO(transparent_huge_pages),
                                                SCENARIO(reserved_huge_pages),
                                                SCENARIO(not_forked),
                                                SCENARIO(wiped_on_fork),
                                                SCENARIO(read_only),
                                                SCENARIO(unreadable),
                                                SCENARIO(shared_and_unreadable),
                                                SCENARIO(above_a_guard),
                                                SCENARIO(carved_below),
                                                SCENARIO(carved_above),
                                                SCENARIO(switched_in_the_module),
                                                SCENARIO(born_on_a_signal_stack),
                                                SCENARIO(preempted),
                                                SCENARIO(copied),
                                                SCENARIO(copied_to_an_old_threads_stack),
                                                SCENARIO(copy_keeps_moving),
                                                SCENARIO(copy_dodges_the_fork)};
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}
