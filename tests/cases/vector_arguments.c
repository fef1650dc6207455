/* Checks that every lane of 128-, 256- and 512-bit vectors, passed as arguments or held in registers, survives a first
 * call. */
#include "churn.h"
#include <stdio.h>
#include <string.h>

#pragma clang diagnostic ignored "-Wpsabi"

typedef uint32_t v128 __attribute__((vector_size(16)));
typedef uint32_t v256 __attribute__((vector_size(32)));
typedef uint32_t v512 __attribute__((vector_size(64)));

static uint32_t input[8][16];

#define BLEND(n, a, b, c, d, e, f, g, h) (a + 3 * b + 5 * c + 7 * d + 11 * e + 13 * f + 17 * g + (19 + n) * h)

#define CALLEE(name, type, isa, n)                                                                                     \
    __attribute__((noinline, target(isa))) type name##_##n(type a, type b, type c, type d, type e, type f, type g,     \
                                                           type h) {                                                   \
        return BLEND(n, a, b, c, d, e, f, g, h);                                                                       \
    }
#define CALL(name, n)                                                                                                  \
    v[n] = name##_##n(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);                                                 \
    x = churn(16 * n, 16, x);
#define FAMILY(name, type, isa)                                                                                        \
    CALLEE(name, type, isa, 0)                                                                                         \
    CALLEE(name, type, isa, 1)                                                                                         \
    CALLEE(name, type, isa, 2)                                                                                         \
    CALLEE(name, type, isa, 3)                                                                                         \
    CALLEE(name, type, isa, 4)                                                                                         \
    CALLEE(name, type, isa, 5)                                                                                         \
    CALLEE(name, type, isa, 6)                                                                                         \
    CALLEE(name, type, isa, 7)                                                                                         \
    __attribute__((noinline, target(isa))) static uint32_t name(uint32_t x) {                                          \
        type v[8];                                                                                                     \
        for (int i = 0; i < 8; i++)                                                                                    \
            memcpy(&v[i], input[i], sizeof(type));                                                                     \
        CALL(name, 0)                                                                                                  \
        CALL(name, 1)                                                                                                  \
        CALL(name, 2)                                                                                                  \
        CALL(name, 3)                                                                                                  \
        CALL(name, 4)                                                                                                  \
        CALL(name, 5)                                                                                                  \
        CALL(name, 6)                                                                                                  \
        CALL(name, 7)                                                                                                  \
        for (unsigned lane = 0; lane < sizeof(type) / 4; lane++)                                                       \
            x = x * 31 + v[7][lane];                                                                                   \
        return x;                                                                                                      \
    }

/* Wide results come back in wide registers. Wide arguments travel in them only if the whole file is
   built with -mavx2 or -mavx512f, which gives the same output; otherwise clang passes them in memory. */
FAMILY(with_sse, v128, "sse2")
FAMILY(with_avx, v256, "avx2")
FAMILY(with_avx512, v512, "avx512f")
/* Without the instructions, wide vectors are split between narrow registers and memory. */
FAMILY(split_256, v256, "sse2")
FAMILY(split_512, v512, "sse2")

/* These callees promise to preserve every register, so an optimised caller keeps whole vectors in them. */
static volatile uint32_t pauses;

#define PAUSE(name, isa, n)                                                                                            \
    __attribute__((noinline, no_caller_saved_registers, target(isa))) void name##_##n(void) {                          \
        pauses += n + 1;                                                                                               \
    }
#define LOAD(i) vector low##i = source[i], high##i = source[16 + i];
#define FOLD(i) sum = (sum * 3 + low##i) ^ high##i;
#define HOLDER(name, type, isa)                                                                                        \
    PAUSE(name, isa, 0)                                                                                                \
    PAUSE(name, isa, 1)                                                                                                \
    PAUSE(name, isa, 2) PAUSE(name, isa, 3) __attribute__((noinline, target(isa))) static uint32_t name(uint32_t x) {  \
        typedef type vector;                                                                                           \
        volatile vector source[32];                                                                                    \
        vector sum;                                                                                                    \
        for (unsigned i = 0; i < 32; i++) {                                                                            \
            memcpy(&sum, input[i % 8], sizeof sum);                                                                    \
            source[i] = sum + i;                                                                                       \
        }                                                                                                              \
        REPEAT16(LOAD)                                                                                                 \
        name##_0(), name##_1(), name##_2(), name##_3();                                                                \
        sum += pauses * 0x01010101;                                                                                    \
        pauses = 0;                                                                                                    \
        REPEAT16(FOLD)                                                                                                 \
        for (unsigned lane = 0; lane < sizeof sum / 4; lane++)                                                         \
            x = x * 31 + sum[lane];                                                                                    \
        return x;                                                                                                      \
    }

HOLDER(hold_avx, v256, "avx2")
HOLDER(hold_avx512, v512, "avx512f")
HOLDER(hold_split_256, v256, "sse2")
HOLDER(hold_split_512, v512, "sse2")

int main(void) {
    for (uint32_t round = 0; round < 3; round++) {
        for (unsigned i = 0; i < 8; i++)
            for (unsigned lane = 0; lane < 16; lane++)
                input[i][lane] = (round + 1) * churn_salt * (16 * i + lane + 1);
        uint32_t narrow = with_sse(round);
        uint32_t split_wide = split_256(round), split_widest = split_512(round);
        uint32_t wide = __builtin_cpu_supports("avx2") ? with_avx(round) : split_wide;
        uint32_t widest = __builtin_cpu_supports("avx512f") ? with_avx512(round) : split_widest;
        printf("passed 128: %08x, 256: %08x %08x, 512: %08x %08x\n", narrow, wide, split_wide, widest, split_widest);

        split_wide = hold_split_256(round);
        split_widest = hold_split_512(round);
        wide = __builtin_cpu_supports("avx2") ? hold_avx(round) : split_wide;
        widest = __builtin_cpu_supports("avx512f") ? hold_avx512(round) : split_widest;
        printf("held 256: %08x %08x, 512: %08x %08x\n", wide, split_wide, widest, split_widest);
    }
    return 0;
}
