#include "pagein/zone/unwind.h"

#include "format/eh_frame.h"
#include "format/linked.h"

static struct eh_hdr_slot *zone_slots(const struct unwind_table *table) {
    return (struct eh_hdr_slot *)(table->header + UNWIND_HEADER_SIZE) + table->first_slot;
}

static void set_slot(const struct unwind_table *table, size_t index, uintptr_t start, uintptr_t fde) {
    struct eh_hdr_slot *slot = zone_slots(table) + index;
    __atomic_store_n(&slot->fde, (int32_t)(fde - (uintptr_t)table->header), __ATOMIC_RELAXED);
    __atomic_store_n(&slot->start, (int32_t)(start - (uintptr_t)table->header), __ATOMIC_RELEASE);
}

/* Release: an unwinder that sees the count sees the slots. */
static void set_count(struct unwind_table *table, size_t count) {
    __atomic_store_n(&((struct eh_hdr *)table->header)->count, table->first_slot + count, __ATOMIC_RELEASE);
}

bool unwind_init(struct unwind_table *table, uint8_t *header, uintptr_t zone, uintptr_t empty_fde) {
    *table = (struct unwind_table){header, ((struct eh_hdr *)header)->count, 0, zone, empty_fde};
    return ((struct eh_hdr *)header)->encodings == EH_HDR_ENCODINGS;
}

uintptr_t unwind_end(const struct unwind_table *table, size_t granules) {
    return (uintptr_t)(zone_slots(table) + granules);
}

void unwind_describe(struct unwind_table *table, struct span block, const struct unwind_range *ranges, size_t count) {
    size_t first = (block.start - table->zone) / ZONE_GRANULE, end = (block.end - table->zone) / ZONE_GRANULE;
    for (size_t i = smaller(first, table->slot_count); i < end; i++) {
        if (i < first || !count) {
            set_slot(table, i, table->zone + i * ZONE_GRANULE, table->empty_fde);
        } else {
            const struct unwind_range *range = &ranges[smaller(i - first, count - 1)];
            set_slot(table, i, range->start, range->fde);
        }
    }
    if (end > table->slot_count) {
        set_count(table, end);
        keep_store_order();
        table->slot_count = (uint32_t)end;
    }
}

bool unwind_has_start(const struct unwind_table *table, struct span block, uintptr_t address) {
    for (size_t i = (block.start - table->zone) / ZONE_GRANULE; i < (block.end - table->zone) / ZONE_GRANULE; i++) {
        const struct eh_hdr_slot *slot = zone_slots(table) + i;
        if ((uintptr_t)(table->header + slot->start) == address &&
            (uintptr_t)(table->header + slot->fde) != table->empty_fde)
            return true;
    }
    return false;
}

void unwind_shrink(struct unwind_table *table, uintptr_t top) {
    /* An unwinder may still hold the old count. A zeroed slot names the header, which must sort after every PC. */
    size_t count = (top - table->zone) / ZONE_GRANULE;
    struct span spare = {align_up((uintptr_t)(zone_slots(table) + count), PAGE),
                         (uintptr_t)(zone_slots(table) + table->slot_count)};
    if ((uintptr_t)table->header < table->zone || spare.start >= spare.end)
        return;
    table->slot_count = (uint32_t)count;
    keep_store_order();
    set_count(table, count);
    drop_pages((struct span){spare.start, align_up(spare.end, PAGE)});
}
