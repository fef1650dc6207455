/* The pager's own memory: the program's malloc may be the very method that is being paged in. Needs the lock. */
#ifndef THAW_PAGEIN_SYS_HEAP_H
#define THAW_PAGEIN_SYS_HEAP_H

#include "pagein/sys/area.h"

/* An offset into the heap: half the size of a pointer, and even. 0 is null. */
typedef uint32_t heap_ref;

extern struct area heap;

static inline void *heap_at(heap_ref ref) {
    return ref ? (void *)(heap.span.start + ref) : NULL;
}

static inline heap_ref heap_ref_of(const void *memory) {
    return memory ? (heap_ref)((uintptr_t)memory - heap.span.start) : 0;
}

/* Whether `size` bytes at a reference of unknown origin can be read. Takes no lock. */
static inline bool heap_can_read(uint64_t ref, size_t size) {
    return ref && ref % 16 == 0 && ref + size <= heap.span.end - heap.span.start;
}

/* Zeroed, or NULL. */
void *heap_allocate_aligned(size_t size, size_t alignment);
void heap_release(void *memory, size_t size);

static inline void *heap_allocate(size_t size) {
    return heap_allocate_aligned(size, 16);
}

/* Working memory, valid until the next request for the same use. NULL if there is none to be had. */
enum scratch_use { SCRATCH_TOKENS, SCRATCH_BYTES, SCRATCH_COMPRESS, SCRATCH_USE_COUNT };
void *scratch_get(enum scratch_use use, size_t size);

struct span scratch_span(enum scratch_use use);

/* Gives the kernel the pages of `use` beyond its first `keep` bytes. */
void scratch_drop(enum scratch_use use, size_t keep);

#endif
