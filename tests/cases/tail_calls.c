/* Checks that direct, indirect and conditional tail calls arrive with their arguments, and that musttail chains use no
 * stack. */
#include "churn.h"
#include <stdio.h>
#include <string.h>

#define MUSTTAIL __attribute__((musttail))

typedef uint32_t state_fn(unsigned left, uint32_t x, uint32_t a, uint32_t b, uint32_t c, double d);

#define DECLARE(n) static state_fn state_##n;
#define ADDRESS(n) state_##n,
REPEAT16(DECLARE)
static state_fn *const states[] = {REPEAT16(ADDRESS)};

static uintptr_t last_frame;

static NOINLINE uint32_t finish(unsigned left, uint32_t x, uint32_t a, uint32_t b, uint32_t c, double d) {
    last_frame = (uintptr_t)__builtin_frame_address(0);
    return left + x + 3 * a + 5 * b + 7 * c + (uint32_t)d;
}

#define DEFINE(n, next)                                                                                                \
    static NOINLINE uint32_t state_##n(unsigned left, uint32_t x, uint32_t a, uint32_t b, uint32_t c, double d) {      \
        if (left == 0)                                                                                                 \
            MUSTTAIL return finish(left, x, a, b, c, d);                                                               \
        x = left % 16 ? x * 2654435761u + n : churn(left / 2, 8, x);                                                   \
        if (x >> 31)                                                                                                   \
            MUSTTAIL return states[x >> 20 & 15](left - 1, x, b, c + n, a, d + 0.5);                                   \
        MUSTTAIL return state_##next(left - 1, x, c, a ^ x, b, d + n);                                                 \
    }
DEFINE(0, 1)
DEFINE(1, 2)
DEFINE(2, 3)
DEFINE(3, 4)
DEFINE(4, 5)
DEFINE(5, 6)
DEFINE(6, 7)
DEFINE(7, 8)
DEFINE(8, 9)
DEFINE(9, 10)
DEFINE(10, 11)
DEFINE(11, 12)
DEFINE(12, 13)
DEFINE(13, 14)
DEFINE(14, 15)
DEFINE(15, 0)

/* Optimising for size turns these into conditional jumps to another function. */
#define CHOOSER(n)                                                                                                     \
    __attribute__((noinline, minsize)) uint32_t choose_##n(uint32_t x) {                                               \
        if (x & 256)                                                                                                   \
            return churn_##n##_1(x);                                                                                   \
        return churn_##n##_6(x);                                                                                       \
    }
REPEAT16(CHOOSER)

NOINLINE long weigh(long a, long b, long c, long d, long e, long f, long g, long h) {
    return churn(32, 16, 1) % 10 + a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}
NOINLINE long reverse(long a, long b, long c, long d, long e, long f, long g, long h) {
    return weigh(h, g, f, e, d, c, b, a);
}
NOINLINE size_t into_library(const char *text) {
    return strlen(text + 1);
}

int main(void) {
    uint32_t brief = state_0(OPAQUE(1u), 1, 2, 3, 4, 5);
    uintptr_t brief_frame = last_frame;
    uint32_t x = state_0(OPAQUE(3000u), 1, 2, 3, 4, 5);
    printf("1 hop %08x, 3000 hops %08x, same depth %d\n", brief, x, last_frame == brief_frame);
#define CHOOSE(n) x = choose_##n(x);
    for (int round = 0; round < 8; round++) {
        REPEAT16(CHOOSE)
    }
    printf("conditional %08x\n", x);
    printf("stack arguments %ld, library %zu\n", reverse(OPAQUE(1L), 2, 3, 4, 5, 6, 7, 8),
           into_library(OPAQUE(&"tail call"[0])));
    return 0;
}
