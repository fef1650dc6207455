/* A 128-bit hash of content, quick on megabytes. It guards against accidents, not against an adversary. */
#ifndef THAW_BASE_DIGEST_H
#define THAW_BASE_DIGEST_H

#include "base/hash.h"

struct digest {
    uint64_t low, high;
};

static inline bool same_digest(struct digest a, struct digest b) {
    return a.low == b.low && a.high == b.high;
}

/* Continues `digest`, which starts as {0}. Four lanes keep the multiplier busy. */
static inline struct digest digest_bytes(struct digest digest, const void *bytes, size_t size) {
    const uint8_t *at = bytes;
    uint64_t lanes[] = {digest.low, digest.high, ~digest.low, ~digest.high};
    for (; size >= sizeof lanes; at += sizeof lanes, size -= sizeof lanes)
        for (size_t i = 0; i < COUNT_OF(lanes); i++)
            lanes[i] = hash_word(lanes[i], load64(at + i * sizeof *lanes));
    return (struct digest){hash_bytes(hash_bytes(digest.high, at, size), lanes, sizeof lanes),
                           hash_bytes(hash_bytes(digest.low, lanes, sizeof lanes), at, size)};
}

#endif
