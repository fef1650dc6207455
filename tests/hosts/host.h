/*
 * What the hosts share. Each is run as: HOST SCENARIO evict|unload [CONDITION...]
 *
 * A scenario leaves a thread or a fiber inside a guest. expect_kept() then sees other code go while the guest's stays,
 * and once the guest has been left, expect_freed() sees that go too.
 */
#ifndef HOST_H
#define HOST_H

#include "../torture/restrict.h"

#include <fcntl.h>
#include <thaw/thaw.h>

enum { ANSWER = 42, FEW = 6, KIB = 1 << 10, MIB = 1 << 20, PAGE = 4 * KIB, STACK_SIZE = 128 * KIB };

static bool is_unloading;

struct guest {
    thaw_module *module;
    void *method;
    bool is_freed;
};

/* The one that the scenario is about. */
static struct guest guest;

#define CALL(type, ...) REQUIRE(((long(*) type)guest.method)(__VA_ARGS__) == ANSWER)

SHARED void note_freed(void *flag) {
    *(bool *)flag = true;
}

SHARED void load(struct guest *out, const char *method) {
    thaw_load_options options = {.size = sizeof options, .freed = note_freed, .user = &out->is_freed};
    out->is_freed = false;
    REQUIRE(thaw_load(strstr(method, "_inline") ? "assembly_guest.o" : "guest.o", &options, &out->module) == 0);
    REQUIRE((out->method = thaw_symbol(out->module, method)));
}

SHARED void let_go(struct guest *which) {
    if (!is_unloading)
        return;
    REQUIRE(thaw_unload(which->module) == 0);
    which->module = NULL;
}

SHARED bool is_gone(const struct guest *which) {
    thaw_method_info info = {.size = sizeof info};
    if (is_unloading)
        return which->is_freed;
    REQUIRE(thaw_describe(which->method, &info) == 0);
    return info.evictions;
}

SHARED bool goes_soon(struct guest *which) {
    let_go(which);
    for (int i = 0; i < FEW && !is_gone(which); i++)
        REQUIRE((is_unloading ? thaw_collect() : thaw_trim()) == 0);
    return is_gone(which);
}

SHARED bool other_code_goes(void) {
    struct guest *other = calloc(1, sizeof *other);
    load(other, "idle");
    REQUIRE(((long (*)(void))other->method)() == ANSWER);
    return goes_soon(other);
}

SHARED void expect_kept(void) {
    let_go(&guest);
    REQUIRE(other_code_goes() && other_code_goes());
    REQUIRE(!is_gone(&guest));
}

/* For a state in which nothing can be proved. */
SHARED void expect_all_kept(void) {
    REQUIRE(!goes_soon(&guest));
}

SHARED NOINLINE void wipe_dead_frames(void) {
    char frames[4 * STACK_SIZE];
    explicit_bzero(frames, sizeof frames);
}

__attribute__((always_inline)) static inline void expect_freed(void) {
    wipe_dead_frames();
    REQUIRE(goes_soon(&guest));
}

/* Loads, fills and unloads a guest, and asks for no collection. */
SHARED void make_garbage(void) {
    thaw_module *module;
    REQUIRE(thaw_load("guest.o", NULL, &module) == 0);
    REQUIRE(((long (*)(void))thaw_symbol(module, "fill"))() == ANSWER);
    REQUIRE(thaw_unload(module) == 0);
}

/* Brings about forked scans, so slowly that none becomes urgent enough for a thorough collection. */
SHARED void fork_unasked(int count) {
    siginfo_t child;
    for (int64_t enough = thaw_statistic("forked_scans") + count; thaw_statistic("forked_scans") < enough;) {
        make_garbage();
        waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | __WALL);
        usleep(5000);
    }
}

SHARED void *map(size_t size, int flags) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    if (memory == MAP_FAILED)
        _exit(UNAVAILABLE);
    return memory;
}

SHARED char *advised(size_t size, int advice) {
    char *memory = (char *)(((uintptr_t)map(2 * size, MAP_PRIVATE) + size - 1) & -size);
    if (madvise(memory, size, advice))
        _exit(UNAVAILABLE);
    return memory;
}

/* ---- Fibers ---- */

void switch_stack(void **save, void *to);
__asm__(".text\n"
        "switch_stack: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

static void *scheduler_sp, *fiber_sp;
static void (*fiber_work)(void);

SHARED void yield(void) {
    switch_stack(&fiber_sp, scheduler_sp);
}

SHARED void resume(void) {
    switch_stack(&scheduler_sp, fiber_sp);
}

SHARED void run_fiber(void) {
    fiber_work();
    yield();
}

SHARED void start_fiber(char *stack, void (*work)(void)) {
    enum { SAVED_REGISTERS = 6 };
    void **entry = (void **)(stack + STACK_SIZE) - 2;
    *entry = (void *)run_fiber;
    fiber_work = work;
    fiber_sp = entry - SAVED_REGISTERS;
    resume();
}

SHARED void yield_in_guest(void) {
    CALL((void (*)(void)), yield);
}

SHARED void finish_fiber(char *stack) {
    resume();
    explicit_bzero(stack, STACK_SIZE);
    expect_freed();
}

/* ---- Conditions ---- */

static void *block_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void *keep_waking(void *unused) {
    for (;;)
        usleep(200);
    return unused;
}

static void *spin_for_ever(void *unused) {
    for (;;)
        __asm__ volatile("pause");
    return unused;
}

static void *spin_with_signals_blocked(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    return spin_for_ever(unused);
}

static void *be_mostly_busy(void *unused) {
    for (;;) {
        for (volatile int i = 0; i < 300000; i++)
            continue;
        REQUIRE(usleep(20) == 0);
    }
    return unused;
}

static void bring_about(const char *condition) {
    enum { TOO_LARGE_FOR_ONE_PAUSE = 64 * MIB };
    if (strcmp(condition, "large_heap") == 0)
        map(TOO_LARGE_FOR_ONE_PAUSE, MAP_PRIVATE | MAP_POPULATE);
    else if (strcmp(condition, "blocked_thread") == 0)
        start_thread(block_for_ever, 0);
    else if (strcmp(condition, "waking_thread") == 0)
        start_thread(keep_waking, 0);
    else if (strcmp(condition, "spinning_thread") == 0)
        start_thread(spin_for_ever, 0);
    else if (strcmp(condition, "deaf_thread") == 0)
        start_thread(spin_with_signals_blocked, 0);
    else if (strcmp(condition, "busy_thread") == 0)
        start_thread(be_mostly_busy, 0);
    else if (strcmp(condition, "no_clone") == 0)
        REQUIRE(deny_system_call(SYS_clone));
    else if (strcmp(condition, "no_kcmp") == 0)
        REQUIRE(deny_system_call(SYS_kcmp));
    else
        impose(condition);
}

SHARED int run_host(int argc, char **argv, const struct scenario *scenarios, size_t count) {
    REQUIRE(argc > 2);
    is_unloading = strcmp(argv[2], "unload") == 0;
    for (int i = 3; i < argc; i++)
        bring_about(argv[i]);
    return run_scenario(argc, argv, scenarios, count);
}

#endif
