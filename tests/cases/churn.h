/* 128 distinct functions of differing sizes, for a case to call while the state that it checks holds. */
#ifndef CHURN_H
#define CHURN_H

#include <stdint.h>

#define NOINLINE __attribute__((noinline))

/* The value of x, hidden from the optimiser. */
#define OPAQUE(x)                                                                                                      \
    __extension__({                                                                                                    \
        __typeof__(x) volatile opaque_ = (x);                                                                          \
        opaque_;                                                                                                       \
    })

/* clang-format off */

/* M(0) M(1) ..., for stamping out a family of distinct functions. */
#define REPEAT4(M) M(0) M(1) M(2) M(3)
#define REPEAT8(M) REPEAT4(M) M(4) M(5) M(6) M(7)
#define REPEAT16(M) REPEAT8(M) M(8) M(9) M(10) M(11) M(12) M(13) M(14) M(15)

#define CHURN_COUNT 128

/* Every piece reads this, so that no call to one can be folded or dropped. */
static const volatile uint32_t churn_salt = 0x9e3779b9u;

#define CHURN_1(k) x = (x ^ (x >> (7 + (k) % 11))) * (2654435761u + 2 * (k));
#define CHURN_2(k) CHURN_1(k) CHURN_1(k + 1)
#define CHURN_4(k) CHURN_2(k) CHURN_2(k + 2)
#define CHURN_8(k) CHURN_4(k) CHURN_4(k + 4)
#define CHURN_12(k) CHURN_8(k) CHURN_4(k + 8)
#define CHURN_20(k) CHURN_12(k) CHURN_8(k + 12)
#define CHURN_40(k) CHURN_20(k) CHURN_20(k + 20)
#define CHURN_80(k) CHURN_40(k) CHURN_40(k + 40)
#define CHURN_400(k) CHURN_80(k) CHURN_80(k + 80) CHURN_80(k + 160) CHURN_80(k + 240) CHURN_80(k + 320)

/* M(row, column, steps) for every piece. The largest is longer than a page. */
#define CHURN_ROW(M, r, last) \
    M(r, 0, 1) M(r, 1, 12) M(r, 2, 2) M(r, 3, 20) M(r, 4, 4) M(r, 5, 1) M(r, 6, 8) M(r, 7, last)
#define CHURN_PIECES(M)                                                               \
    CHURN_ROW(M, 0, 40) CHURN_ROW(M, 1, 2) CHURN_ROW(M, 2, 80) CHURN_ROW(M, 3, 4)     \
    CHURN_ROW(M, 4, 20) CHURN_ROW(M, 5, 400) CHURN_ROW(M, 6, 1) CHURN_ROW(M, 7, 40)   \
    CHURN_ROW(M, 8, 12) CHURN_ROW(M, 9, 80) CHURN_ROW(M, 10, 2) CHURN_ROW(M, 11, 40)  \
    CHURN_ROW(M, 12, 8) CHURN_ROW(M, 13, 20) CHURN_ROW(M, 14, 80) CHURN_ROW(M, 15, 4)

#define CHURN_DEFINE(r, c, steps)                          \
    static NOINLINE uint32_t churn_##r##_##c(uint32_t x) { \
        x += churn_salt;                                   \
        CHURN_##steps(8 * r + c)                           \
        return x + (8 * r + c);                            \
    }
#define CHURN_ADDRESS(r, c, steps) churn_##r##_##c,
#define CHURN_CALL(r, c, steps) x = churn_##r##_##c(x);

/* clang-format on */

CHURN_PIECES(CHURN_DEFINE)

static uint32_t (*const churn_table[CHURN_COUNT])(uint32_t) = {CHURN_PIECES(CHURN_ADDRESS)};

/* Both of these use integers only, write no shared state and are safe in threads and signal handlers. */

/* Passes x through `count` pieces, by pointer, from piece `first` on and wrapping round. */
__attribute__((unused)) static NOINLINE uint32_t churn(unsigned first, unsigned count, uint32_t x) {
    for (unsigned i = 0; i < count; i++)
        x = churn_table[(first + i) % CHURN_COUNT](x);
    return x;
}

/* Passes x through every piece, by direct calls. */
__attribute__((unused)) static NOINLINE uint32_t churn_all(uint32_t x) {
    CHURN_PIECES(CHURN_CALL)
    return x;
}

#endif
