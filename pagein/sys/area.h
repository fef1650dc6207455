/*
 * The one allocator, for the zone, for modules' stubs and data, and for the pager's heap.
 *
 * It is first fit by address, which keeps the area dense, over a bitmap, which has no header in the memory that it
 * manages and no link to break: an update cut short by another thread's fork leaks at worst.
 */
#ifndef THAW_PAGEIN_SYS_AREA_H
#define THAW_PAGEIN_SYS_AREA_H

#include "pagein/sys/bitmap.h"
#include "pagein/sys/region.h"

enum { AREA_SIZE_CLASSES = 32 };

struct area {
    union {
        struct region memory;
        struct span span; /* short for memory.span */
    };
    struct region bitmap; /* a bit for each granule of the span: whether it is used */
    uint8_t granule_log2;
    uint32_t top;                        /* no granule from here on is used */
    uint32_t lowest[AREA_SIZE_CLASSES];  /* no run of more than i free granules starts below lowest[i] */
    uint32_t highest[AREA_SIZE_CLASSES]; /* nor does one end above highest[i], except the one at the top */
};

/* The bitmap is zero, and has room for area_bitmap_size() bytes. */
void area_init(struct area *area, struct region memory, unsigned granule_log2, struct region bitmap);

/* In whole pages. */
static inline size_t area_bitmap_size(size_t size, unsigned granule_log2) {
    return align_up(bitmap_size(size >> granule_log2), PAGE);
}

/* The lowest address at which `size` bytes, at least 1, fit; 0 if there is none. The area grows to hold them. */
uintptr_t area_find(struct area *area, size_t size, size_t alignment);
void area_take(struct area *area, uintptr_t address, size_t size);

/* Finds and takes. */
uintptr_t area_allocate(struct area *area, size_t size, size_t alignment);

/* Grows the area until `size` bytes fit above all that is used, or as far as it may. */
bool area_prepare(struct area *area, size_t size);

/* Gives back the address space above all that is used, if that is much. Nothing may read the area without the lock. */
void area_shrink(struct area *area);

/* Returns the pages that this leaves wholly free. */
struct span area_give_back(struct area *area, uintptr_t address, size_t size);

bool area_is_used(const struct area *area, uintptr_t address);

/* For a writable area, whose free memory is always zero. */
void area_release_data(struct area *area, uintptr_t address, size_t size);

#endif
