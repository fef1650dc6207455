/*
 * Compiled code and profiles, kept between runs. An entry is a file of records, each appended by one write and each
 * with a checksum. So there is nothing to lock or to repair: a reader skips what a crash, a full disk or a bad sector
 * left. Nothing here reports a failure, which only ever costs time.
 */
#ifndef THAW_JIT_PROTOCOL_CACHE_H
#define THAW_JIT_PROTOCOL_CACHE_H

#include "base/buffer.h"
#include "base/digest.h"

#include <linux/limits.h>

struct cache {
    uint64_t size_limit;
    uint64_t producer; /* tells builds of the helper apart; 0 takes the records of any */
    char folder[PATH_MAX];
};

enum cache_kind { CACHED_OBJECT, CACHED_WARNINGS, CACHED_PARCEL, CACHED_MEASUREMENTS, CACHED_MANIFEST };

struct cache_record {
    enum cache_kind kind;
    const uint8_t *bytes; /* aligned to 8 */
    size_t size;
};

/* The start of every key: the versions of Thaw and LLVM, and this CPU. */
struct digest cache_key_base(void);

/* Appends the entry's sound records to `records`, oldest first. They lie in `storage`. Both start empty. */
void cache_read(const struct cache *cache, struct digest key, struct buffer *storage, struct buffer *records);

void cache_append(const struct cache *cache, struct digest key, struct cache_record record);

/* Gives the entry these records in one step. The caller has claimed it. What others append meanwhile is lost. */
void cache_replace(const struct cache *cache, struct digest key, const struct cache_record *records, size_t count);

void cache_remove(const struct cache *cache, struct digest key);

/* Waits until no other process has claimed the entry, so that two do not compile the same thing. Returns a descriptor
 * to close afterwards, or -1. */
int cache_claim(const struct cache *cache, struct digest key);

#endif
