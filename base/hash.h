/* A 64-bit hash for tables and for content. Files record its values, so it never changes. Not for secrets. */
#ifndef THAW_BASE_HASH_H
#define THAW_BASE_HASH_H

#include "base/bytes.h"

/* The finaliser of SplitMix64: each input bit reaches every output bit. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ^ hash >> 31;
}

/* Continues `hash`, which starts as 0. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    const uint8_t *at = bytes;
    hash = hash_word(hash, size);
    for (; size >= 8; at += 8, size -= 8)
        hash = hash_word(hash, load64(at));
    uint64_t tail = 0;
    while (size--)
        tail = tail << 8 | at[size];
    return hash_word(hash, tail);
}

#endif
