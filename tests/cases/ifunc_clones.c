/* Checks that ifunc resolvers, which run before constructors, and target_clones both choose a version that stays
 * callable. */
#include "churn.h"
#include <stdio.h>

typedef uint32_t transform_fn(uint32_t);

/* The resolvers call this, and so the pieces too, while the program is still being loaded. */
static NOINLINE int prefers_second(uint32_t n) {
    return churn_3_1(churn_9_4(n)) >> 12 & 1;
}

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t first_##n(uint32_t x) {                                                                   \
        return churn(16 * n, 8, x) + 1;                                                                                \
    }                                                                                                                  \
    static NOINLINE uint32_t second_##n(uint32_t x) {                                                                  \
        return churn(16 * n + 8, 8, x) + 2;                                                                            \
    }                                                                                                                  \
    transform_fn *resolve_##n(void) {                                                                                  \
        return prefers_second(n) ? second_##n : first_##n;                                                             \
    }                                                                                                                  \
    uint32_t chosen_##n(uint32_t) __attribute__((ifunc("resolve_" #n)));
REPEAT8(DEFINE)

#define CLONED(n)                                                                                                      \
    __attribute__((target_clones("avx512f", "avx2", "sse4.2", "default"))) uint32_t dot_##n(                           \
        const uint32_t *a, const uint32_t *b, unsigned count) {                                                        \
        uint32_t sum = 0;                                                                                              \
        for (unsigned i = 0; i < count; i++)                                                                           \
            sum += a[i] * (b[i] + n);                                                                                  \
        return churn(32 * n, 16, sum) + n;                                                                             \
    }
REPEAT4(CLONED)

int main(void) {
    static uint32_t a[1000], b[1000];
    for (uint32_t i = 0; i < 1000; i++) {
        a[i] = i * churn_salt;
        b[i] = i * i + 1;
    }
    transform_fn *saved = OPAQUE(&chosen_5);
    uint32_t x = 1, dots = 0;
    for (int round = 0; round < 3; round++) {
#define CHOSEN(n) x = chosen_##n(x);
#define DOT(n) dots = dots * 31 + dot_##n(a, b, 997 - round);
        REPEAT8(CHOSEN)
        REPEAT4(DOT)
        x = churn_all(x);
        printf("ifunc %08x, by pointer %d, clones %08x\n", x, saved == OPAQUE(&chosen_5) && saved(x) == chosen_5(x),
               dots);
    }
    return 0;
}
