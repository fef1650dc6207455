/*
 * The table behind a space's PT_GNU_EH_FRAME, through which unwinders find a body with nothing registered.
 *
 * After the entries of the module's mapped code it has one slot for each granule of the zone. A block's slots hold
 * addresses within the block, and a free granule's holds its own. So an update never changes a comparison that a binary
 * search for another, live PC makes, and unwinders need no lock.
 */
#ifndef THAW_PAGEIN_ZONE_UNWIND_H
#define THAW_PAGEIN_ZONE_UNWIND_H

#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

struct unwind_table {
    uint8_t *header;
    uint32_t first_slot, slot_count; /* of the zone */
    uintptr_t zone, empty_fde;       /* which covers no address */
};

/* False if `header` is no .eh_frame_hdr with a search table. */
bool unwind_init(struct unwind_table *table, uint8_t *header, uintptr_t zone, uintptr_t empty_fde);

/* Where the table ends once it describes this many granules. */
uintptr_t unwind_end(const struct unwind_table *table, size_t granules);

/* Describes a block by up to one range for each of its granules. With none, unwinding stops there. */
void unwind_describe(struct unwind_table *table, struct span block, const struct unwind_range *ranges, size_t count);

/* Whether one of the block's ranges starts at `address`. */
bool unwind_has_start(const struct unwind_table *table, struct span block, uintptr_t address);

/* Gives back the slots above `top`, where the table's place allows it. */
void unwind_shrink(struct unwind_table *table, uintptr_t top);

#endif
