/* Seeded random numbers, the same in every run. */
#ifndef THAW_TESTS_CODEGEN_RANDOM_H
#define THAW_TESTS_CODEGEN_RANDOM_H

#include <stdint.h>

static inline uint64_t random_bits(void) {
    static uint64_t state = 15;
    state = state * 6364136223846793005 + 1442695040888963407;
    return state ^ state >> 29;
}

static inline unsigned below(unsigned limit) {
    return (unsigned)(random_bits() >> 32) % limit;
}

#endif
