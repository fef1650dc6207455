/* cmocka with the headers that it needs first, and seeded randomness. */
#ifndef THAW_TESTS_PAGEIN_CHECK_H
#define THAW_TESTS_PAGEIN_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The same sequence in every run. */
static inline uint32_t random_below(uint32_t limit) {
    static uint64_t state = 0x853c49e6748fea9b;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((state >> 32) * limit >> 32);
}

#endif
