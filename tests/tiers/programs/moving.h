/* For programs whose loops run until their call has moved to a continuation as often as MOVES says. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <thaw/thaw.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
/* The tiers leave such a function as it is. */
#define OPAQUE __attribute__((noinline, optnone))
#define SCENARIO __attribute__((noinline))

/* Thaw's own code generator leaves a function with assembly to LLVM. */
#ifdef FALLBACK
#define BEGIN() __asm__ volatile("nop")
#else
#define BEGIN() (void)0
#endif

enum { TURNS_AFTERWARDS = 100 };

struct watch {
    uintptr_t body;
    long moves, turns, turns_afterwards;
};

/* Call it once in each turn. It ends the loop some turns after the last move. */
OPAQUE static int goes_on(struct watch *watch) {
    const char *pc = (const char *)__builtin_return_address(0);
    thaw_location location = {.size = sizeof location};
    CHECK(!thaw_find_pc(pc, &location));
    watch->moves += watch->body && watch->body != (uintptr_t)pc - location.offset;
    watch->body = (uintptr_t)pc - location.offset;
    if (watch->moves >= atoi(getenv("MOVES")) && ++watch->turns_afterwards > TURNS_AFTERWARDS)
        return 0;
    watch->turns++;
    return 1;
}

OPAQUE static long opaque(long value) {
    return value;
}

static inline long triangle(long count) {
    return count * (count - 1) / 2;
}
