/* Checks that longjmp lands in the function that called setjmp, and that the abandoned functions work when called
 * again. */
#include "churn.h"
#include <setjmp.h>
#include <stdio.h>

static jmp_buf points[8];
static uint32_t state = 1;
static unsigned landings[8];

#define DIVER(n)                                                                                                       \
    static NOINLINE void dive_##n(int depth, int target) {                                                             \
        state = churn(16 * n + 4 * depth, 4, state);                                                                   \
        if (depth < 3)                                                                                                 \
            dive_##n(depth + 1, target);                                                                               \
        else if (target >= 0)                                                                                          \
            longjmp(points[target], 7);                                                                                \
        state = state * 3 + n;                                                                                         \
    }
REPEAT8(DIVER)

#define DECLARE(n) static void guard_##n(void);
#define ADDRESS(n) guard_##n,
REPEAT8(DECLARE)

static NOINLINE void innermost(void) {
    state = churn_all(state);
    dive_0(0, 7);
}

static void (*const guards[])(void) = {REPEAT8(ADDRESS) innermost};

/* Each guard is jumped to from below, twice more by itself, and then jumps to the guard above. */
#define GUARD(n)                                                                                                       \
    static NOINLINE void guard_##n(void) {                                                                             \
        volatile uint32_t kept = state;                                                                                \
        switch (setjmp(points[n])) {                                                                                   \
        case 0:                                                                                                        \
            guards[n + 1]();                                                                                           \
            puts("not reached");                                                                                       \
            break;                                                                                                     \
        case 7:                                                                                                        \
            state += kept;                                                                                             \
            if (++landings[n] < 3)                                                                                     \
                dive_##n(0, n);                                                                                        \
            dive_##n(0, n - 1);                                                                                        \
            break;                                                                                                     \
        default:                                                                                                       \
            puts("wrong value");                                                                                       \
        }                                                                                                              \
    }
REPEAT8(GUARD)

int main(void) {
    for (int round = 0; round < 3; round++) {
        guard_0();
        printf("landings");
        for (int i = 0; i < 8; i++) {
            printf(" %u", landings[i]);
            landings[i] = 0;
        }
        printf(", state %08x\n", state);
    }
    return 0;
}
