/* Checks that backtrace sees exactly one frame for each active call, and the return addresses that those calls see. */
#include "churn.h"
#include <execinfo.h>
#include <stdio.h>

enum { ROOM = 200 };

static void *returns[16];
static int base_depth;
static uint32_t state = 1;

static NOINLINE int measure(void) {
    void *frames[ROOM];
    return OPAQUE(backtrace(frames, ROOM));
}

static NOINLINE void inspect(int links) {
    void *before[ROOM], *after[ROOM];
    int depth = backtrace(before, ROOM);
    state = churn_all(state);
    int again = backtrace(after, ROOM);
    int unchanged = depth == again, matching = 0;
    for (int i = 1; i < depth && i < again; i++)
        unchanged &= before[i] == after[i];
    /* Frame 0 is this function and frame 1 is link 0, so link i returns to frame i + 2. */
    for (int i = 0; i < links && i + 2 < again; i++)
        matching += after[i + 2] == returns[i];
    printf("%2d links: %2d deeper, %2d return addresses match, unchanged %d\n", links, depth - base_depth, matching,
           unchanged);
}

#define DECLARE(n) static void link_##n(int);
#define ADDRESS(n) link_##n,
REPEAT16(DECLARE)
static void (*const chain[])(int) = {inspect, REPEAT16(ADDRESS)};

/* The frames differ in size, so one function's unwind information is wrong for any other. */
#define DEFINE(n)                                                                                                      \
    static NOINLINE void link_##n(int links) {                                                                         \
        volatile uint32_t pad[1 + 12 * n];                                                                             \
        returns[n] = __builtin_return_address(0);                                                                      \
        pad[12 * n] = churn(8 * n, 8, state);                                                                          \
        chain[n](links);                                                                                               \
        state += pad[12 * n];                                                                                          \
    }
REPEAT16(DEFINE)

int main(void) {
    static const int lengths[] = {1, 16, 5, 11, 16};
    for (int i = 0; i < 5; i++) {
        base_depth = measure(); /* in each turn, since a loop that moves to a better tier gains a frame */
        chain[lengths[i]](lengths[i]);
    }
    printf("state %08x\n", state);
    return 0;
}
