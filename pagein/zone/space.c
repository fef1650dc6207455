#include "pagein/zone/space.h"

#include "format/eh_frame.h"
#include "pagein/call/trampoline.h"
#include "pagein/zone/unwinders.h"
#include "pagein/zone/writer.h"

#include <thaw/thaw.h>

enum { PART_GRANULE_LOG2 = 4, ZONE_GRANULE_LOG2 = 6, HEAP_BITMAPS_LIMIT = 1 << 20 };
_Static_assert(1 << ZONE_GRANULE_LOG2 == ZONE_GRANULE, "one granule");

struct space *spaces;

/* A scan asks space_of() about every word that it reads. This filter of address ranges turns most of them away. */
enum { FILTER_BITS = 4096, FILTER_RANGE_LOG2 = 22 };
static uint64_t filter[FILTER_BITS / 64];

static size_t filter_bit(uintptr_t address) {
    return (address >> FILTER_RANGE_LOG2) % FILTER_BITS;
}

static size_t granule_of(const struct space *space, uintptr_t address) {
    return (address - space->zone.span.start) / ZONE_GRANULE;
}

static uint64_t *block_ends(const struct space *space) {
    return (uint64_t *)space->block_ends.span.start;
}

static void add_to_filter(struct span span) {
    for (uintptr_t at = align_down(span.start, 1 << FILTER_RANGE_LOG2); at < span.end; at += 1 << FILTER_RANGE_LOG2)
        bitmap_fill(filter, filter_bit(at), filter_bit(at) + 1, true);
}

/* The zone's first block. `jump` is the thunk through which the space's stubs reach the trampoline. The stubs lie just
 * below it, so one FDE covers them and the thunk. */
struct preamble {
    uint8_t jump[8];
    void (*trampoline)(void);
    uint8_t cie[LEAF_CIE_SIZE];
    uint8_t stubs_fde[LEAF_FDE_SIZE], empty_fde[LEAF_FDE_SIZE];
    uint8_t padding[44];
    heap_ref no_owner;
};
_Static_assert(sizeof(struct preamble) == 2 * ZONE_GRANULE, "whole granules");

/* `start` counts from the preamble. */
static void write_fde(struct preamble *preamble, size_t offset, uintptr_t start, size_t range) {
    uint8_t *fde = (uint8_t *)preamble + offset;
    eh_set_record_size(fde, LEAF_FDE_SIZE);
    fde_set_cie(fde, offset, offsetof(struct preamble, cie));
    fde_set_start(fde, offset, start);
    store32(fde + FDE_RANGE, (uint32_t)range);
}

static bool install_preamble(struct space *space) {
    uintptr_t stubs = space->parts[PART_STUBS].span.start, zone = space->zone.span.start;
    struct preamble preamble = {
        .jump = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc}, .trampoline = trampoline, .cie = LEAF_CIE};
    write_fde(&preamble, offsetof(struct preamble, stubs_fde), stubs - zone, zone - stubs + sizeof preamble.jump);
    write_fde(&preamble, offsetof(struct preamble, empty_fde), 0, 0);
    struct unwind_range range = {stubs, zone + offsetof(struct preamble, stubs_fde)};
    struct span block = {zone, zone + sizeof preamble};
    if (!zone_write(space, block, &preamble))
        return false;
    zone_take(space, block, &range, 1);
    return true;
}

/* The next `size` bytes of the plan's addresses, from `*next` on. */
static struct region next_region(uintptr_t *next, size_t size, int protection, const struct space_plan *plan) {
    uintptr_t start = *next;
    *next += size;
    return (struct region){
        .span = {start, start}, .limit = *next, .protection = (uint8_t)protection, .is_reserved = !plan->is_remote};
}

/* A linked module's reserve stays readable, since leak checkers and conservative collectors scan all of it. */
static bool ready_reserve(const struct space_plan *plan, struct span code) {
    uintptr_t start = (uintptr_t)plan->reserve;
    if (plan->is_remote)
        return !kernel(munmap, start, plan->reserve_size) && !kernel(munmap, plan->slots, plan->slots_size);
    if (!map_pages(start, plan->reserve_size, PROT_READ) ||
        !map_pages(code.start, code.end - code.start, CODE_PROTECTION))
        return false;
    kernel(madvise, start, plan->reserve_size, MADV_DONTDUMP);
    return true;
}

/* A caller built with UBSan reads the eight bytes before a function, so the page before the first stub is mapped. */
static bool map_margin(struct region *constants) {
    if (constants->is_reserved)
        return true;
    struct region margin = *constants;
    constants->limit -= PAGE;
    margin.span = (struct span){constants->limit, constants->limit};
    return region_grow(&margin, margin.limit);
}

/* Small bitmaps lie in the heap, where they cost no mapping and need no more address space later. */
static bool claim_bitmaps(struct region *room, size_t size) {
    if (size > HEAP_BITMAPS_LIMIT)
        return region_claim(room, size);
    uintptr_t start = (uintptr_t)heap_allocate_aligned(size, PAGE);
    *room = (struct region){.span = {start, start}, .limit = start + size};
    return start;
}

static struct region next_bitmap(struct region *room, const struct region *memory, unsigned granule_log2) {
    struct region bitmap = region_split(room, area_bitmap_size(memory->limit - memory->span.start, granule_log2));
    if (span_holds(heap.span, bitmap.span.start))
        bitmap.span.end = bitmap.limit;
    return bitmap;
}

static void release_bitmap(const struct region *bitmap) {
    if (bitmap->limit > bitmap->span.start && span_holds(heap.span, bitmap->span.start))
        heap_release((void *)bitmap->span.start, bitmap->limit - bitmap->span.start);
    else
        region_release(bitmap);
}

static bool lay_out_areas(struct space *space, const struct space_plan *plan) {
    size_t shared = plan->reserve_size - plan->zone_size;
    size_t stubs = plan->stubs_size ? plan->stubs_size : align_down(shared / 16, PAGE);
    size_t constants = plan->constants_size ? plan->constants_size : align_down(shared / 4, PAGE) - stubs;
    size_t data = shared - stubs - constants;
    uintptr_t next = (uintptr_t)plan->reserve, slots = (uintptr_t)plan->slots;
    struct region parts[PART_COUNT], bitmaps;
    parts[PART_CONSTANTS] = next_region(&next, constants, PROT_READ, plan);
    parts[PART_STUBS] = next_region(&next, stubs, CODE_PROTECTION, plan);
    struct region zone = next_region(&next, plan->zone_size, CODE_PROTECTION, plan);
    parts[PART_DATA] = next_region(&next, data, PROT_READ | PROT_WRITE, plan);

    size_t size = 2 * area_bitmap_size(plan->zone_size, ZONE_GRANULE_LOG2);
    for (size_t i = 0; i < PART_COUNT; i++)
        size += area_bitmap_size(parts[i].limit - parts[i].span.start, PART_GRANULE_LOG2);
    if (!ready_reserve(plan, (struct span){parts[PART_STUBS].span.start, zone.limit}) ||
        !map_margin(&parts[PART_CONSTANTS]) || !claim_bitmaps(&bitmaps, size))
        return false;
    space->slots = next_region(&slots, plan->slots_size, PROT_READ | PROT_WRITE, plan);
    space->block_ends = next_bitmap(&bitmaps, &zone, ZONE_GRANULE_LOG2);
    area_init(&space->zone, zone, ZONE_GRANULE_LOG2, next_bitmap(&bitmaps, &zone, ZONE_GRANULE_LOG2));
    for (size_t i = 0; i < PART_COUNT; i++)
        area_init(&space->parts[i], parts[i], PART_GRANULE_LOG2, next_bitmap(&bitmaps, &parts[i], PART_GRANULE_LOG2));
    return true;
}

static struct space *unused_space(void) {
    for (struct space *space = spaces; space; space = space->next)
        if (space->state == SPACE_UNUSED)
            return space;
    struct space *space = heap_allocate(sizeof *space);
    if (space) {
        space->next = spaces;
        __atomic_store_n(&spaces, space, __ATOMIC_RELEASE); /* pairs with space_of() */
    }
    return space;
}

int space_open(const struct space_plan *plan, struct space **out) {
    struct space *space = unused_space();
    if (!space || !lay_out_areas(space, plan))
        return THAW_ENOMEM;
    uintptr_t zone = space->zone.span.start;
    space->has_freed_code = false;
    space->used_bytes = 0;
    space->to_drop = (struct span){0};
    int status = 0;
    if (!unwind_init(&space->unwind, plan->unwind, zone, zone + offsetof(struct preamble, empty_fde)))
        status = THAW_EFORMAT;
    else if (!zone_find(space, sizeof(struct preamble), ZONE_GRANULE))
        status = THAW_ENOMEM;
    else if (!install_preamble(space))
        status = THAW_EUNSUPPORTED;
    if (status) {
        space_forget(space);
        return status;
    }
    add_to_filter((struct span){space->parts[PART_STUBS].span.start, space->zone.memory.limit});
    __atomic_store_n(&space->state, SPACE_OPEN, __ATOMIC_RELEASE); /* pairs with space_of() */
    *out = space;
    return 0;
}

void space_forget(struct space *space) {
    space->state = SPACE_UNUSED;
    unwinders_note_freed(space->zone.span);
    release_bitmap(&space->block_ends);
    release_bitmap(&space->zone.bitmap);
    for (size_t i = 0; i < PART_COUNT; i++)
        release_bitmap(&space->parts[i].bitmap);
}

struct space *space_of(uintptr_t address) {
    if (!bitmap_test(filter, filter_bit(address)))
        return NULL;
    for (struct space *space = __atomic_load_n(&spaces, __ATOMIC_ACQUIRE); space; space = space->next)
        if (__atomic_load_n(&space->state, __ATOMIC_ACQUIRE) == SPACE_OPEN &&
            (span_holds(space->zone.span, address) || span_holds(space->parts[PART_STUBS].span, address)))
            return space;
    return NULL;
}

uintptr_t pager_space_thunk(const struct space *space) {
    return space->zone.span.start + offsetof(struct preamble, jump);
}

uintptr_t pager_space_cie(const struct space *space) {
    return space->zone.span.start + offsetof(struct preamble, cie);
}

uintptr_t pager_space_zone(const struct space *space) {
    return space->zone.span.start + sizeof(struct preamble);
}

bool space_write_code(const struct space *space, uintptr_t to, const void *bytes, size_t size) {
    if (!writer_write(to, bytes, size, CODE_PROTECTION))
        return false;
    if (space->has_freed_code)
        writer_sync_cores();
    return true;
}

/* ---- Blocks of the zone ---- */

/* Grows the bitmap of block ends, and the unwind table, to cover the zone as it is now. */
static bool grow_descriptions(struct space *space) {
    size_t granules = granule_of(space, space->zone.span.end);
    return region_grow(&space->block_ends, space->block_ends.span.start + bitmap_size(granules)) &&
           (!space->slots.limit || region_grow(&space->slots, unwind_end(&space->unwind, granules)));
}

uintptr_t zone_find(struct space *space, size_t size, size_t alignment) {
    uintptr_t address = area_find(&space->zone, size, alignment);
    return grow_descriptions(space) ? address : 0;
}

void zone_prepare(struct space *space, size_t size) {
    area_prepare(&space->zone, size);
    grow_descriptions(space);
}

static void mark_end(struct space *space, struct span block, bool value) {
    size_t end = granule_of(space, block.end);
    bitmap_fill(block_ends(space), end - 1, end, value);
}

static void drop_pending_pages(struct space *space) {
    struct span pages = space->to_drop;
    space->to_drop.end = 0;
    writer_drop_code(pages);
}

bool zone_write(struct space *space, struct span room, const void *bytes) {
    drop_pending_pages(space);
    unwinders_note_written(room);
    return space_write_code(space, room.start, bytes, room.end - room.start);
}

void zone_take(struct space *space, struct span block, const struct unwind_range *ranges, size_t count) {
    area_take(&space->zone, block.start, block.end - block.start);
    space->used_bytes += block.end - block.start;
    unwind_describe(&space->unwind, block, ranges, count);
    mark_end(space, block, true);
}

static void fill_with_int3(struct span block) {
    size_t size = block.end - block.start;
    void *bytes = scratch_get(SCRATCH_BYTES, size);
    if (bytes)
        writer_write(block.start, __builtin_memset(bytes, 0xcc, size), size, CODE_PROTECTION);
}

void zone_free(struct space *space, struct span block, bool poison) {
    space->has_freed_code = true;
    unwinders_note_freed(block);
    mark_end(space, block, false);
    unwind_describe(&space->unwind, block, NULL, 0);
    space->used_bytes -= block.end - block.start;
    struct span pages = area_give_back(&space->zone, block.start, block.end - block.start);
    if (poison) {
        fill_with_int3(block);
    } else if (pages.start < pages.end && pages.end == space->to_drop.start && space->to_drop.end) {
        space->to_drop.start = pages.start; /* a collection frees downwards, so one system call serves a whole run */
    } else if (pages.start < pages.end) {
        drop_pending_pages(space);
        space->to_drop.start = pages.start;
        keep_store_order();
        space->to_drop.end = pages.end;
    }
}

void zone_tidy(struct space *space) {
    drop_pending_pages(space);
    unwind_shrink(&space->unwind, zone_top(space));
}

heap_ref zone_owner(const struct space *space, uintptr_t address) {
    if (!area_is_used(&space->zone, address))
        return 0;
    size_t top = space->zone.top, last = bitmap_next(block_ends(space), granule_of(space, address), top, true);
    return last < top ? load32((const void *)(space->zone.span.start + (last + 1) * ZONE_GRANULE - OWNER_SIZE)) : 0;
}

uintptr_t zone_previous_end(const struct space *space, uintptr_t limit) {
    size_t end = bitmap_after_last(block_ends(space), 0, granule_of(space, limit));
    return end ? space->zone.span.start + end * ZONE_GRANULE : 0;
}
