/* A packed record to checked tokens. */
#include "format/body/inflate.h"

/* A word at a time, with no table to keep resident. Each step is a bijection of the state. */
uint32_t record_checksum(uint32_t method_index, const uint8_t *bytes, size_t size) {
    const uint64_t multiplier = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t state = (uint64_t)size << 32 | method_index, last = 1;
    for (; size >= 8; size -= 8, bytes += 8) {
        state = (state * multiplier ^ load64(bytes)) * multiplier;
        state ^= state >> 32;
    }
    while (size--)
        last = last << 8 | *bytes++;
    state = (state * multiplier ^ last) * multiplier;
    return (uint32_t)((state ^ state >> 32) * multiplier >> 32);
}

size_t record_expand(const uint8_t *record, size_t size, uint32_t method_index, struct dictionary dictionary,
                     uint8_t *tokens, size_t capacity) {
    if (size < RECORD_CHECKSUM_SIZE)
        return 0;
    size_t count =
        inflate_raw(record + RECORD_CHECKSUM_SIZE, size - RECORD_CHECKSUM_SIZE, dictionary, tokens, capacity);
    return load32(record) == record_checksum(method_index, tokens, count) ? count : 0;
}
