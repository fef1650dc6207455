/* Walks the stack with libunwind.so.8, which caches by address, through bodies that take each other's places. */
#include "torture.h"

#include <dlfcn.h>
#include <ucontext.h>

/* Each function returns from its call at the same offset, and has a frame of its own size. */
#define FRAME(n)                                                                                                       \
    static NOINLINE int frame_##n(int (*inner)(volatile char *)) {                                                     \
        volatile char padding[512 * (n + 1)];                                                                          \
        return inner(padding) + 1;                                                                                     \
    }
#define FRAME_ADDRESS(n) frame_##n,
REPEAT16(FRAME)

static struct {
    int (*get_context)(ucontext_t *context);
    int (*init)(void *cursor, ucontext_t *context);
    int (*step)(void *cursor);
    int (*backtrace)(void **addresses, int limit);
} libunwind;

static int count_frames(volatile char *padding) {
    uint64_t cursor[128];
    ucontext_t context;
    int count = 0;
    for (size_t i = 0; i < 512; i++)
        padding[i] = 0;
    REQUIRE(libunwind.get_context(&context) == 0 && libunwind.init(cursor, &context) == 0);
    while (count < 100 && libunwind.step(cursor) > 0)
        count++;
    return count;
}

static void walk_through_each(void) {
    static int (*const frames[])(int (*)(volatile char *)) = { REPEAT16(FRAME_ADDRESS) };
    exercise(0, 16);
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    *(void **)&libunwind.get_context = dlsym(library, "_Ux86_64_getcontext");
    *(void **)&libunwind.init = dlsym(library, "_ULx86_64_init_local");
    *(void **)&libunwind.step = dlsym(library, "_ULx86_64_step");
    int first = 0;
    for (unsigned round = 0; round < 200; round++) {
        int count = OPAQUE(frames[round * 7 % COUNT(frames)])(count_frames);
        first = first ? first : count;
        REQUIRE(count == first && count > 4);
    }
    REQUIRE(dlclose(library) == 0);
    exercise(0, 16);
}

static int trace_frames(volatile char *padding) {
    void *addresses[100];
    for (size_t i = 0; i < 512; i++)
        padding[i] = 0;
    int count = libunwind.backtrace(addresses, COUNT(addresses));
    explicit_bzero(addresses, sizeof addresses);
    return count;
}

/* unw_backtrace() has a cache of its own in each thread. */
static void trace_through_each(void) {
    static int (*const frames[])(int (*)(volatile char *)) = { REPEAT16(FRAME_ADDRESS) };
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    *(void **)&libunwind.backtrace = dlsym(library, "unw_backtrace");
    int first = 0;
    for (unsigned round = 0; round < 64; round++) {
        int count = OPAQUE(frames[round * 7 % COUNT(frames)])(trace_frames);
        first = first ? first : count;
        REQUIRE(count == first && count > 4);
        exercise(0, 4);
    }
}

static void *sleep_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void walk_beside_a_thread(void) {
    start_thread(sleep_for_ever, 0);
    walk_through_each();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(walk_through_each), SCENARIO(walk_beside_a_thread),
                                                SCENARIO(trace_through_each)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
