/* Compiles that go through the cache. `flags` are those of the request, and `out` starts empty. */
#ifndef THAW_JIT_HOST_CACHED_H
#define THAW_JIT_HOST_CACHED_H

#include "jit/host/exchange.h"
#include "jit/protocol/cache.h"

int compile_ir_cached(const struct cache *cache, const struct compile_job *job, uint32_t flags, struct buffer *out,
                      struct buffer *warnings);
int compile_source_cached(const struct cache *cache, const struct compile_job *job, uint32_t flags, struct buffer *out,
                          struct buffer *warnings);

#endif
