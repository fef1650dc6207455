/*
 * Memory that grows upwards in place, and takes address space only as it does: setrlimit() and mlockall() count even
 * inaccessible mappings.
 *
 * Nothing guards the room above such a region but distance. The kernel places mappings beside those that it placed
 * before, so a region that lies terabytes from them keeps its room. It never replaces a mapping that is in its way.
 * Where no such place can be had, the room is *reserved*: mapped from the start, and opened as the region grows.
 */
#ifndef THAW_PAGEIN_SYS_REGION_H
#define THAW_PAGEIN_SYS_REGION_H

#include "pagein/sys/kernel.h"

struct region {
    struct span span;        /* what can be used so far */
    uintptr_t limit;         /* how far it may grow */
    uintptr_t unsettled_end; /* while a system call is under way, for a fork child to find out how it ended */
    uint8_t protection;
    bool is_reserved; /* up to the limit, with the region's protection but for PROT_WRITE */
};

/* An empty, writable region with room for `size` bytes, a multiple of the page size. False if there is no room. */
bool region_claim(struct region *region, size_t size);

/* Takes the first `size` bytes of an empty region's room for a region of their own. */
struct region region_split(struct region *region, size_t size);

/* Makes the region reach at least to `end`, which is at most its limit. New memory is zero. */
bool region_grow(struct region *region, uintptr_t end);

/* Gives back the address space from `end` on, unless it is reserved. */
void region_shrink(struct region *region, uintptr_t end);

/* Unmaps a region that came from region_claim(). */
void region_release(const struct region *region);

#endif
