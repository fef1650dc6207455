#include "pagein/sys/bitmap.h"

size_t bitmap_next(const uint64_t *words, size_t start, size_t end, bool value) {
    for (; start < end; start = align_down(start, 64) + 64) {
        uint64_t word = __atomic_load_n(&words[start / 64], __ATOMIC_RELAXED);
        uint64_t matches = (value ? word : ~word) >> start % 64;
        if (matches)
            return smaller(start + (size_t)__builtin_ctzll(matches), end);
    }
    return end;
}

size_t bitmap_after_last(const uint64_t *words, size_t start, size_t end) {
    for (; end > start; end = align_down(end - 1, 64)) {
        uint64_t matches = words[(end - 1) / 64] << (63 - (end - 1) % 64);
        if (matches)
            return larger(end - (size_t)__builtin_clzll(matches), start);
    }
    return start;
}

void bitmap_fill(uint64_t *words, size_t start, size_t end, bool value) {
    while (start < end) {
        size_t count = smaller(64 - start % 64, end - start);
        uint64_t mask = UINT64_MAX >> (64 - count) << start % 64, word = words[start / 64];
        __atomic_store_n(&words[start / 64], value ? word | mask : word & ~mask, __ATOMIC_RELEASE);
        start += count;
    }
}
