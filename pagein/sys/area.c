#include "pagein/sys/area.h"

enum { GROWTH_STEP = 64 << 10, MOST_SPARE_ROOM = 4 << 20 };

static uint64_t *used(const struct area *area) {
    return (uint64_t *)area->bitmap.span.start;
}

static size_t granule_of(const struct area *area, uintptr_t address) {
    return (address - area->span.start) >> area->granule_log2;
}

static uintptr_t address_of(const struct area *area, size_t granule) {
    return area->span.start + (granule << area->granule_log2);
}

static size_t granules_in(const struct area *area, size_t size) {
    return ((size - 1) >> area->granule_log2) + 1;
}

void area_init(struct area *area, struct region memory, unsigned granule_log2, struct region bitmap) {
    *area = (struct area){.memory = memory, .bitmap = bitmap, .granule_log2 = (uint8_t)granule_log2};
}

/* The bitmap goes first: area_is_used() takes no lock, and trusts it for all of the span. */
static bool grow_to(struct area *area, uintptr_t end) {
    if (end <= area->span.end)
        return true;
    end = smaller(align_up(end, GROWTH_STEP), area->memory.limit);
    return region_grow(&area->bitmap, area->bitmap.span.start + bitmap_size(granule_of(area, end))) &&
           region_grow(&area->memory, end);
}

bool area_prepare(struct area *area, size_t size) {
    return grow_to(area, address_of(area, area->top) + size);
}

void area_shrink(struct area *area) {
    uintptr_t end = align_up(address_of(area, area->top), GROWTH_STEP);
    if (end + MOST_SPARE_ROOM < area->span.end)
        region_shrink(&area->memory, end);
}

/* Where the free run at `start` ends, looking no further than `end`. Leaves the bitmap above the top untouched. */
static size_t end_of_run(const struct area *area, size_t start, size_t end) {
    size_t searched = smaller(end, area->top), next = bitmap_next(used(area), start, searched, true);
    return next < searched ? next : end;
}

/* The first free granule from `start` on, skipping any that are known to be in no run of the class. */
static size_t next_candidate(const struct area *area, size_t start, size_t class_size) {
    size_t limit = smaller(area->highest[class_size - 1], area->top);
    if (start < limit)
        start = bitmap_next(used(area), start, limit, false);
    return start < limit ? start : larger(start, area->top);
}

static void note_run(struct area *area, size_t start, size_t end) {
    for (size_t i = 0; i < smaller(end - start, AREA_SIZE_CLASSES); i++) {
        area->lowest[i] = (uint32_t)smaller(area->lowest[i], start);
        area->highest[i] = (uint32_t)larger(area->highest[i], end);
    }
}

uintptr_t area_find(struct area *area, size_t size, size_t alignment) {
    size_t total = granule_of(area, area->memory.limit), count = granules_in(area, size);
    size_t class_size = smaller(count, AREA_SIZE_CLASSES);
    uint32_t *lowest = &area->lowest[class_size - 1], *highest = &area->highest[class_size - 1];
    bool passed_a_run = false;
    for (size_t start = *lowest, end; count <= total; start = end) {
        start = next_candidate(area, start, class_size);
        if (!passed_a_run)
            *lowest = (uint32_t)start;
        if (!passed_a_run && start >= area->top)
            *highest = 0;
        size_t aligned = granule_of(area, align_up(address_of(area, start), alignment));
        if (aligned > total - count)
            break;
        end = end_of_run(area, start, aligned + count);
        if (end == aligned + count)
            return grow_to(area, address_of(area, end)) ? address_of(area, aligned) : 0;
        passed_a_run |= end - start >= class_size;
    }
    return 0;
}

void area_take(struct area *area, uintptr_t address, size_t size) {
    size_t start = granule_of(area, address), end = start + granules_in(area, size);
    if (start > area->top)
        note_run(area, area->top, start);
    area->top = (uint32_t)larger(area->top, end);
    keep_store_order();
    bitmap_fill(used(area), start, end, true);
}

static bool page_is_free(const struct area *area, uintptr_t page) {
    size_t end = granule_of(area, page + PAGE);
    return end_of_run(area, granule_of(area, page), end) == end;
}

struct span area_give_back(struct area *area, uintptr_t address, size_t size) {
    size_t start = granule_of(area, address), end = start + granules_in(area, size);
    bitmap_fill(used(area), start, end, false);
    keep_store_order();
    if (end == area->top)
        area->top = (uint32_t)bitmap_after_last(used(area), 0, start);

    /* A neighbouring run that is longer than any class is known to every class already. */
    size_t run = bitmap_after_last(used(area), start - smaller(start, AREA_SIZE_CLASSES), start);
    note_run(area, run, end_of_run(area, end, end + AREA_SIZE_CLASSES));

    struct span pages = {align_down(address, PAGE), align_up(address + size, PAGE)};
    if (!page_is_free(area, pages.start))
        pages.start += PAGE;
    if (pages.start < pages.end && !page_is_free(area, pages.end - PAGE))
        pages.end -= PAGE;
    return pages;
}

bool area_is_used(const struct area *area, uintptr_t address) {
    return span_holds(area->span, address) && bitmap_test(used(area), granule_of(area, address));
}

uintptr_t area_allocate(struct area *area, size_t size, size_t alignment) {
    uintptr_t address = area_find(area, size, alignment);
    if (address)
        area_take(area, address, size);
    return address;
}

void area_release_data(struct area *area, uintptr_t address, size_t size) {
    uintptr_t end = address + size;
    struct span whole = {align_up(address, PAGE), align_down(end, PAGE)};
    if (whole.start >= whole.end || !drop_pages(whole))
        whole = (struct span){end, end};
    __builtin_memset((void *)address, 0, whole.start - address);
    __builtin_memset((void *)whole.end, 0, end - whole.end);
    keep_store_order();
    drop_pages(area_give_back(area, address, size));
}
