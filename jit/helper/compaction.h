/* Drops superseded code from a unit's entry in the cache, since every run reads and checks all of that. */
#ifndef THAW_JIT_HELPER_COMPACTION_H
#define THAW_JIT_HELPER_COMPACTION_H

#include "format/snapshot.h"
#include "jit/protocol/cache.h"

/* The caller has claimed the entry. A lazy unit's stays as it is, since first calls add to it without a claim. */
void compact_entry(const struct cache *cache, struct digest key, const struct snapshot_header *snapshot);

#endif
