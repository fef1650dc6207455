/* Mutates files that are full of offsets. Inserting a byte would break them all, so changes are made in place. */
#include "tests/fuzz/fuzz.h"

enum { WINDOW_SIZE = 16, SHIFT_ONE_IN = 32, TRIES = 16 };

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

static bool is_padding(const uint8_t *window) {
    return !memcmp(window, window + 1, WINDOW_SIZE - 1);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    if (size < WINDOW_SIZE || size > capacity || rand_r(&seed) % SHIFT_ONE_IN == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);
    uint8_t *window;
    int tries = TRIES;
    do
        window = bytes + (size_t)rand_r(&seed) % (size - WINDOW_SIZE + 1);
    while (is_padding(window) && --tries);
    LLVMFuzzerMutate(window, WINDOW_SIZE, WINDOW_SIZE);
    return size;
}
