/* Each safeguard of the proof, with its race forced at the exact point. A freed body is filled with int3. */
#include "pagein/sys/kernel.h"
#include "tests/pagein/synthetic.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct table *module;

static int set_up(void **state) {
    (void)state;
    on_race = NULL;
    assert_null(pager_set_option("stacks", ""));
    assert_null(pager_set_option("stress", "1000000"));
    module = make_module(4, 100, 10);
    return 0;
}

static bool was_freed(uint32_t index) {
    return info_at(module, index).evictions;
}

static void collect_everything(void) {
    collect_now(COLLECT_ALL);
}

static void test_a_frame_on_the_callers_stack_keeps_its_body(void **state) {
    (void)state;
    assert_int_equal(call_method(module, 1), 11);
    assert_int_equal(stub_at(module, 0)(collect_everything, NULL), 10);
    assert_false(was_freed(0));
    assert_true(was_freed(1));
    collect_everything();
    assert_true(was_freed(0));
}

static void test_a_blocked_threads_frame_keeps_its_body(void **state) {
    (void)state;
    call_method(module, 1);
    start_sleeper(module, 0, NULL);
    collect_everything();
    assert_false(was_freed(0));
    assert_true(was_freed(1));
    wake_sleeper();
    assert_int_equal(join_sleeper(), 10);
    collect_everything();
    assert_true(was_freed(0));
}

/* ---- The did-not-run check ---- */

static volatile int gate;

/* The thread returns into its body and spins there, leaving no trace on its stack. */
static bool wake_before_the_scan(enum race_point point, int tid) {
    if (point == RACE_THREAD_OBSERVED && tid == sleeper_tid() && !gate) {
        wake_sleeper();
        while (gate != 1)
            kernel(sched_yield, 0);
    }
    return false;
}

static void test_a_thread_that_wakes_during_its_scan_is_not_checked(void **state) {
    (void)state;
    gate = 0;
    start_sleeper(module, 0, &gate);
    on_race = wake_before_the_scan;
    uint64_t interrupts = current_stats().interrupts;
    collect_everything();
    assert_int_equal(gate, 1);
    assert_false(was_freed(0));
    /* It was found only by a second check. */
    assert_true(current_stats().interrupts > interrupts);
    gate = 2;
    assert_int_equal(join_sleeper(), 10);
}

/* ---- The stillness check ---- */

static volatile uintptr_t moving_word;
static atomic_int is_move_due, move_stage;

/* Stands for a copy of a stack that moves from where the scan has yet to look to where it has been. */
static void *hide_word_during_scan(void *unused) {
    while (!is_move_due)
        kernel(futex, &is_move_due, FUTEX_WAIT_PRIVATE, 0);
    moving_word = ~moving_word;
    move_stage = 1;
    while (is_move_due)
        kernel(futex, &is_move_due, FUTEX_WAIT_PRIVATE, 1);
    return unused;
}

static bool move_during_first_scan(enum race_point point, int tid) {
    (void)tid;
    if (point == RACE_MEMORY_SCAN && move_stage == 1) {
        moving_word = ~moving_word;
        move_stage = 2;
    } else if (point == RACE_MEMORY_SCAN && !move_stage) {
        is_move_due = true;
        while (!move_stage)
            kernel(futex, &is_move_due, FUTEX_WAKE_PRIVATE, 1);
    }
    return false;
}

static void test_a_scan_during_which_a_thread_ran_proves_nothing(void **state) {
    (void)state;
    enum { RETURN_ADDRESS_OFFSET = 8 };
    pthread_t thread;
    struct method_info info;
    call_method(module, 0);
    call_method(module, 1);
    pager_describe_method(pager_method_in(module, 0), &info);
    moving_word = info.code + RETURN_ADDRESS_OFFSET;
    explicit_bzero(&info, sizeof info);
    assert_int_equal(pthread_create(&thread, NULL, hide_word_during_scan, NULL), 0);
    on_race = move_during_first_scan;
    for (int round = 0; round < 10 && !was_freed(1); round++)
        collect_everything();
    assert_int_equal(move_stage, 2);
    assert_false(was_freed(0));
    assert_true(was_freed(1));
    moving_word = 0;
    is_move_due = false;
    kernel(futex, &is_move_due, FUTEX_WAKE_PRIVATE, 1);
    pthread_join(thread, NULL);
}

/* ---- The thread-list check ---- */

static bool hide_the_sleeper(enum race_point point, int tid) {
    return point == RACE_THREAD_LISTED && tid == sleeper_tid();
}

static void test_a_listing_that_skips_a_thread_frees_nothing(void **state) {
    (void)state;
    start_sleeper(module, 0, NULL);
    on_race = hide_the_sleeper;
    collect_everything();
    assert_false(was_freed(0));
    wake_sleeper();
    assert_int_equal(join_sleeper(), 10);
}

/* ---- The signal mask ---- */

static volatile sig_atomic_t handler_answer, answer_under_the_lock;

static void call_from_handler(int number) {
    (void)number;
    handler_answer = -1;
    if (!on_race) /* or else it has interrupted the pager, and a call would deadlock */
        handler_answer = (int)call_method(module, 1);
}

static bool signal_during_page_in(enum race_point point, int tid) {
    (void)tid;
    if (point == RACE_BODY_WRITTEN) {
        kernel(tkill, kernel(gettid, 0), SIGUSR1);
        answer_under_the_lock = handler_answer;
        on_race = NULL;
    }
    return false;
}

static void test_a_signal_waits_for_the_page_in(void **state) {
    (void)state;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = call_from_handler}, NULL);
    on_race = signal_during_page_in;
    assert_int_equal(call_method(module, 0), 10);
    assert_int_equal(answer_under_the_lock, 0);
    assert_int_equal(handler_answer, 11);
}

/* ---- The fork reset ---- */

static atomic_int fork_stage;

static bool hold_the_lock_over_a_fork(enum race_point point, int tid) {
    (void)tid;
    if (point == RACE_BODY_WRITTEN) {
        on_race = NULL;
        for (fork_stage = 1; fork_stage == 1;)
            kernel(sched_yield, 0);
    }
    return false;
}

static void *call_first_method(void *unused) {
    (void)unused;
    return (void *)call_method(module, 0);
}

static int wait_or_kill(pid_t child) {
    int status = -1;
    for (int waited = 0; waitpid(child, &status, WNOHANG) == 0; waited++) {
        if (waited == 20000)
            kill(child, SIGKILL);
        usleep(1000);
    }
    return status;
}

static void test_a_child_forked_during_a_page_in_has_its_own_pager(void **state) {
    (void)state;
    pthread_t thread;
    void *answer;
    uint32_t generation = pager_fork_generation();
    call_method(module, 3);
    on_race = hold_the_lock_over_a_fork;
    assert_int_equal(pthread_create(&thread, NULL, call_first_method, NULL), 0);
    while (fork_stage != 1)
        sched_yield();
    pid_t child = _Fork();
    if (child == 0) {
        collect_everything();
        bool right = was_freed(3) && call_method(module, 2) == 12 && call_method(module, 0) == 10;
        _exit(!right || pager_fork_generation() == generation);
    }
    fork_stage = 2;
    pthread_join(thread, &answer);
    assert_int_equal(call_method(module, 1), 11);
    assert_int_equal(wait_or_kill(child), 0);
    /* The child wrote int3 and other bodies to the same addresses, and had the parent's descriptor to do it with. */
    assert_int_equal((long)answer, 10);
    assert_int_equal(call_method(module, 0), 10);
    assert_int_equal(call_method(module, 1), 11);
    assert_int_equal(call_method(module, 3), 13);
}

/* ---- Stacks that are no thread's ---- */

static void collect_in_handler(int number) {
    (void)number;
    pager_collect(COLLECT_ALL, CALLERS_FRAMES());
}

static void raise_signal(void) {
    raise(SIGUSR2);
}

static void test_a_handler_on_an_alternate_stack_keeps_what_it_interrupted(void **state) {
    (void)state;
    static uint8_t stack[64 << 10];
    stack_t previous;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &previous);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = collect_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    call_method(module, 1);
    assert_null(pager_set_option("stacks", "threads"));
    uint64_t memory_scans = current_stats().memory_scans;
    assert_int_equal(stub_at(module, 0)(raise_signal, NULL), 10);
    sigaltstack(&previous, NULL);
    assert_false(was_freed(0));
    assert_true(was_freed(1));
    assert_int_equal(current_stats().memory_scans, memory_scans);
}

/* Stands for a switch in the host's own assembly: the stack is all that there is of this fiber. */
static void test_a_registered_stack_keeps_its_bodies(void **state) {
    (void)state;
    static uintptr_t stack[1024];
    struct method_info info;
    call_method(module, 0);
    call_method(module, 1);
    pager_describe_method(pager_method_in(module, 0), &info);
    stack[500] = info.code + 8;
    explicit_bzero(&info, sizeof info);
    assert_null(pager_set_option("stacks", "threads"));
    assert_int_equal(pager_set_stack(stack, sizeof stack), 0);
    collect_everything();
    assert_false(was_freed(0));
    assert_true(was_freed(1));
    assert_int_equal(pager_set_stack(stack, 0), 0);

    assert_null(pager_set_option("stacks", "memory"));
    collect_everything();
    assert_false(was_freed(0));
    assert_null(pager_set_option("stacks", "threads"));
    collect_everything();
    assert_true(was_freed(0));
}

/* ---- Busy threads ---- */

static atomic_bool stop_calling;

static void *keep_calling(void *index) {
    long wrong = 0;
    while (!stop_calling)
        wrong += call_method(module, (uintptr_t)index) != 10 + (long)index;
    return (void *)wrong;
}

static void evict_among_busy_threads(void) {
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    stop_calling = false;
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_calling, (void *)(i % 2)), 0);
    for (int round = 0; round < 20000 && info_at(module, 3).evictions < 20; round++) {
        call_method(module, 3);
        collect_everything();
        if (current_stats().last_kept) /* on a loaded machine: sit out the pause */
            usleep(1000);
    }
    stop_calling = true;
    for (size_t i = 0; i < THREADS; i++) {
        void *wrong;
        pthread_join(threads[i], &wrong);
        assert_null(wrong);
    }
    assert_int_equal(info_at(module, 3).evictions, 20);
}

static void test_threads_that_never_block_are_checked(void **state) {
    (void)state;
    evict_among_busy_threads();
}

static void test_busy_threads_are_made_still_for_fibers(void **state) {
    (void)state;
    static uintptr_t stack[16];
    assert_null(pager_set_option("stacks", "threads"));
    assert_int_equal(pager_set_stack(stack, sizeof stack), 0);
    evict_among_busy_threads();
    assert_int_equal(pager_set_stack(stack, 0), 0);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup(name, set_up)
    const struct CMUnitTest tests[] = {TEST(test_a_frame_on_the_callers_stack_keeps_its_body),
                                       TEST(test_a_blocked_threads_frame_keeps_its_body),
                                       TEST(test_threads_that_never_block_are_checked),
                                       TEST(test_busy_threads_are_made_still_for_fibers),
                                       TEST(test_a_thread_that_wakes_during_its_scan_is_not_checked),
                                       TEST(test_a_scan_during_which_a_thread_ran_proves_nothing),
                                       TEST(test_a_listing_that_skips_a_thread_frees_nothing),
                                       TEST(test_a_signal_waits_for_the_page_in),
                                       TEST(test_a_child_forked_during_a_page_in_has_its_own_pager),
                                       TEST(test_a_handler_on_an_alternate_stack_keeps_what_it_interrupted),
                                       TEST(test_a_registered_stack_keeps_its_bodies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
