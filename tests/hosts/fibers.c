/* Fibers of every make, with nothing registered, parked inside a guest. */
#include "host.h"

#include <alloca.h>
#include <setjmp.h>
#include <sys/time.h>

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

/* ---- Frames that look dead ---- */

static int wake_up[2][2];
static volatile int sleepers;

static void sleep_until_woken(void) {
    static char byte;
    REQUIRE(syscall(SYS_read, wake_up[sleepers++][0], &byte, 1) == 1);
}

static void yield_and_sleep_far_down(void) {
    yield();
    fiber_sp = NULL;
    char frame[32 * KIB];
    explicit_bzero(frame, sizeof frame);
    sleep_until_woken();
    explicit_bzero(frame, sizeof frame);
}

static void sleep_in_guest(void) {
    CALL((void (*)(void)), yield_and_sleep_far_down);
}

static void *carve_and_sleep(void *unused) {
    start_fiber((char *)__builtin_frame_address(0) - 3 * STACK_SIZE, sleep_in_guest);
    sleep_until_woken();
    return unused;
}

static void *take_over_fiber(void *unused) {
    resume();
    return unused;
}

/* While the other thread runs the fiber, no saved stack pointer leads to it. */
static void carved_below_and_taken_over(void) {
    REQUIRE(pipe(wake_up[0]) == 0 && pipe(wake_up[1]) == 0);
    load(&guest, "call");
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        for (threads[i] = start_thread(i ? take_over_fiber : carve_and_sleep, 0); sleepers == i;)
            usleep(200);
    expect_kept();
    for (int i = 2; i--; join(threads[i]))
        REQUIRE(write(wake_up[i][1], "", 1) == 1);
    expect_freed();
}

/* ---- A fiber that shows only in a register ---- */

/* Half of its time passes in the guest, and the other half outside. */
static void *keep_resuming(void *unused) {
    for (; !gate; resume())
        for (volatile int i = 0; i < 100000; i++)
            continue;
    resume();
    return unused;
}

static void hide_in_guest(void) {
    CALL((void (*)(void), volatile int *), yield, &gate);
    for (;;)
        yield();
}

static void hidden_on_a_spinning_thread(void) {
    char *stack = malloc(STACK_SIZE);
    load(&guest, "hide_inline");
    start_fiber(stack, hide_in_guest);
    pthread_t thread = start_thread(keep_resuming, 0);
    let_go(&guest);
    fork_unasked(30);
    REQUIRE(!guest.is_freed);
    gate = 1;
    join(thread);
    explicit_bzero(stack, STACK_SIZE);
    expect_freed();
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
                                                SCENARIO(carved_below_and_taken_over),
                                                SCENARIO(hidden_on_a_spinning_thread)};
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}
