/*
 * Asks the kernel which of the pager's pages exist. Adding up sizes would miss the gaps in half-used pages, and count
 * what was never touched. mincore() needs no descriptor and no /proc, which smaps would.
 */
#include "pagein/hosted/private_memory.h"

#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/sys/residence.h"

static size_t (*_Atomic measure_bookkeeping)(void);
static _Atomic size_t counted_bytes;

void pager_watch_bookkeeping(size_t (*measure)(void)) {
    measure_bookkeeping = measure;
}

void private_memory_count(size_t amount) {
    counted_bytes += amount;
}

/* A small bitmap lies in the heap, and is measured with that. */
static size_t bitmap_bytes(const struct region *bitmap) {
    return span_holds(heap.span, bitmap->span.start) ? 0 : resident_page_bytes(bitmap->span);
}

static size_t area_bytes(const struct area *area) {
    return resident_page_bytes(area->span) + bitmap_bytes(&area->bitmap);
}

static size_t space_bytes(const struct space *space) {
    struct span slots = {unwind_end(&space->unwind, 0), unwind_end(&space->unwind, space->unwind.slot_count)};
    size_t bytes = area_bytes(&space->zone) + bitmap_bytes(&space->block_ends) + resident_page_bytes(slots);
    for (enum table_part part = 0; part < PART_COUNT; part++)
        bytes += area_bytes(&space->parts[part]);
    return bytes;
}

static int64_t measure_pager(void *out) {
    /* The library's own variables, with the private stack, and a page that ld.so has relocated. */
    extern char first_variable[] __asm__("__bss_start") __attribute__((visibility("hidden")));
    extern char last_variable[] __asm__("_end") __attribute__((visibility("hidden")));
    size_t bytes = PAGE + resident_page_bytes((struct span){(uintptr_t)first_variable, (uintptr_t)last_variable});
    linked_forget_unmapped();
    bytes += area_bytes(&heap);
    for (enum scratch_use use = 0; use < SCRATCH_USE_COUNT; use++)
        bytes += resident_page_bytes(scratch_span(use));
    for (const struct space *space = spaces; space; space = space->next)
        bytes += space->state == SPACE_UNUSED ? 0 : space_bytes(space);
    for (int is_detached = 0; is_detached < 2; is_detached++)
        for (struct table *table = heap_at(is_detached ? pager.detached : pager.linked); table;
             table = heap_at(table->next))
            bytes += written_page_bytes(
                (struct span){(uintptr_t)table->entries, (uintptr_t)(table->entries + table->method_count)});
    *(size_t *)out = bytes;
    return 0;
}

uint64_t pager_private_bytes(void) {
    size_t bytes, (*measure)(void) = measure_bookkeeping;
    run_locked(measure_pager, &bytes);
    return bytes + counted_bytes + (measure ? measure() : 0);
}
