/*
 * A space is a range of addresses in one ELF module whose parts all reach each other with 32 bits:
 *
 *     constants (r) | stubs (rx) | zone (rx) | data (rw)
 *
 * Programs that compare addresses with `etext` and `end` expect data above code. Unwinders expect a CIE, which is among
 * the constants, below its FDEs.
 *
 * The zone is cut into blocks. Each ends in a reference to its method, and a second bitmap marks the last granule of
 * each, so any address leads to its method with no table to keep resident. All but space_of() and zone_owner() need
 * the lock.
 */
#ifndef THAW_PAGEIN_ZONE_SPACE_H
#define THAW_PAGEIN_ZONE_SPACE_H

#include "format/linked.h"
#include "pagein/sys/heap.h"
#include "pagein/zone/unwind.h"

enum { CODE_PROTECTION = PROT_READ | PROT_EXEC, OWNER_SIZE = sizeof(heap_ref) };

/* Never freed, only reused, since space_of() walks them without the lock. */
struct space {
    struct space *next;
    enum { SPACE_UNUSED, SPACE_OPEN, SPACE_CLOSING } state; /* a closing one is neither scanned nor collected */
    struct area parts[PART_COUNT], zone;
    struct region block_ends; /* a bitmap */
    struct region slots;      /* of the unwind table, where they are not all accessible from the start */
    struct unwind_table unwind;
    size_t used_bytes;   /* of the zone */
    bool has_freed_code; /* so an address may be in use for the second time */
    struct span to_drop; /* free pages that the kernel has not been given yet */
    struct span window;  /* see window.h */
};

extern struct space *spaces;

/* THAW_EUNSUPPORTED if there is no way to write code. */
int space_open(const struct space_plan *plan, struct space **out);

/* For a space whose module has been unmapped. */
void space_forget(struct space *space);

/* The space whose stubs or zone hold the address, or NULL. Takes no lock. */
struct space *space_of(uintptr_t address);

/* To the stubs or the zone, where nothing runs yet. */
bool space_write_code(const struct space *space, uintptr_t to, const void *bytes, size_t size);

static inline size_t zone_block_size(size_t content) {
    return align_up(content + OWNER_SIZE, ZONE_GRANULE);
}

static inline uintptr_t zone_top(const struct space *space) {
    return space->zone.span.start + (uintptr_t)space->zone.top * ZONE_GRANULE;
}

/* Like area_find() and area_prepare(), and grows all that describes the zone to match. */
uintptr_t zone_find(struct space *space, size_t size, size_t alignment);
void zone_prepare(struct space *space, size_t size);

/* Fills free room with one block or more, each of which ends in its owner. */
bool zone_write(struct space *space, struct span room, const void *bytes);
/* Of a block that has been written. With a `count` of 0 it cannot be unwound. */
void zone_take(struct space *space, struct span block, const struct unwind_range *ranges, size_t count);

/* With `poison`, fills the block with int3. Otherwise its free pages go back to the kernel by zone_tidy(). */
void zone_free(struct space *space, struct span block, bool poison);
void zone_tidy(struct space *space);

/* The owner of the block that holds `address`, or 0. Takes no lock, and the caller must check the answer. */
heap_ref zone_owner(const struct space *space, uintptr_t address);

/* The end of the highest block that ends at or below `limit`, or 0. */
uintptr_t zone_previous_end(const struct space *space, uintptr_t limit);

#endif
