/* Signed varints, which have their sign in the lowest bit and so are short on both sides of zero. Freestanding. */
#ifndef THAW_BASE_ZIGZAG_H
#define THAW_BASE_ZIGZAG_H

#include "base/bytes.h"

static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ -(uint64_t)(value < 0);
}

static inline int64_t unzigzag(uint64_t code) {
    return (int64_t)(code >> 1 ^ -(code & 1));
}

static inline int64_t read_signed_varint(struct reader *reader) {
    return unzigzag(read_varint(reader));
}

#endif
