/* A fiber whose stack is copied elsewhere while it is parked inside a guest. */
#include "host.h"

enum { COPY_SIZE = 2 * KIB };

static char *run_stack, *copy;
static volatile int gate;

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

/* ---- Copies that a thread keeps moving ---- */

static char low_place[COPY_SIZE] __attribute__((aligned(8)));
static char *places[2];

static void *keep_moving(void *unused) {
    while (!gate)
        move_copy(places[copy == places[0]]);
    return unused;
}

static void move_between(char *first, char *second) {
    park_and_copy(places[0] = first);
    places[1] = second;
    pthread_t thread = start_thread(keep_moving, 0);
    for (int i = 0; i < 3; i++)
        expect_kept();
    if (is_unloading)
        fork_unasked(12);
    REQUIRE(thaw_statistic("forked_scans") > 0 && !is_gone(&guest));
    gate = 1;
    join(thread);
    copy_back_and_finish();
}

static void copy_keeps_moving(void) {
    move_between(low_place, map(COPY_SIZE, MAP_PRIVATE));
}

/* A fork does not copy these, and they are too large to be read in one slice. */
enum { LARGE = 32 * MIB };

static char *large_shared(void) {
    return memset(map(LARGE, MAP_SHARED), 0, LARGE);
}

static char *large_advised(int advice) {
    return memset(advised(LARGE, advice), 0, LARGE);
}

static void copy_keeps_moving_in_shared_memory(void) {
    char *memory = large_shared();
    move_between(memory, memory + LARGE - COPY_SIZE);
}

/* ---- Copies that dodge a forked scan ---- */

/* At the fork the copy lies where the child cannot see it, and it has left by the time that the child is done. */
static void dodge(char *hidden, size_t size_to_unmap) {
    move_copy(hidden);
    for (int64_t forks = thaw_statistic("forked_scans"); thaw_statistic("forked_scans") == forks;)
        make_garbage();
    move_copy(low_place);
    REQUIRE(!size_to_unmap || munmap(hidden, size_to_unmap) == 0);
    siginfo_t child;
    waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | __WALL);
    usleep(20000);
    make_garbage();
    REQUIRE(!guest.is_freed);
}

static void dodge_in(char *hidden) {
    park_and_copy(hidden);
    let_go(&guest);
    for (int i = 0; i < 4; i++)
        dodge(hidden, 0);
    copy_back_and_finish();
}

static void copy_dodges_the_fork(void) {
    dodge_in(advised(PAGE, MADV_DONTFORK));
}

static void copy_dodges_in_large_shared_memory(void) {
    dodge_in(large_shared());
}

static void copy_dodges_in_large_wiped_memory(void) {
    dodge_in(large_advised(MADV_WIPEONFORK));
}

static void copy_dodges_in_ever_new_memory(void) {
    park_and_copy(low_place);
    let_go(&guest);
    for (int i = 0; i < 4; i++)
        dodge(advised(PAGE, MADV_DONTFORK), 0);
    copy_back_and_finish();
}

static void copy_dodges_in_memory_that_goes(void) {
    park_and_copy(low_place);
    expect_kept();
    fork_unasked(3);
    for (int i = 0; i < 4; i++)
        dodge(map(PAGE, MAP_SHARED), PAGE);
    copy_back_and_finish();
}

/* No proof is exact then, but a copy that has been seen is not forgotten so soon. */
static void copy_dodges_beside_a_waking_thread(void) {
    char *hidden = large_advised(MADV_DONTFORK);
    park_and_copy(hidden);
    bring_about("waking_thread");
    expect_kept();
    for (int i = 0; i < 4; i++)
        dodge(hidden, 0);
    copy_back_and_finish();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(copied),
                                                SCENARIO(copied_to_an_old_threads_stack),
                                                SCENARIO(copy_keeps_moving),
                                                SCENARIO(copy_keeps_moving_in_shared_memory),
                                                SCENARIO(copy_dodges_the_fork),
                                                SCENARIO(copy_dodges_in_large_shared_memory),
                                                SCENARIO(copy_dodges_in_large_wiped_memory),
                                                SCENARIO(copy_dodges_in_ever_new_memory),
                                                SCENARIO(copy_dodges_in_memory_that_goes),
                                                SCENARIO(copy_dodges_beside_a_waking_thread)};
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}
