/* Runs of bits in an array of words. Ranges leave out their end. */
#ifndef THAW_PAGEIN_SYS_BITMAP_H
#define THAW_PAGEIN_SYS_BITMAP_H

#include "pagein/sys/kernel.h"

static inline size_t bitmap_size(size_t bits) {
    return (bits + 63) / 64 * sizeof(uint64_t);
}

static inline bool bitmap_test(const uint64_t *words, size_t bit) {
    return words[bit / 64] >> bit % 64 & 1;
}

/* The first bit of the range that equals `value`, or `end`. */
size_t bitmap_next(const uint64_t *words, size_t start, size_t end, bool value);

/* One past the last set bit of the range, or `start`. */
size_t bitmap_after_last(const uint64_t *words, size_t start, size_t end);

void bitmap_fill(uint64_t *words, size_t start, size_t end, bool value);

#endif
