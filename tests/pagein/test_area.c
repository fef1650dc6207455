/* The allocator against an array of flags. */
#include "pagein/sys/area.h"
#include "tests/pagein/check.h"

#include <string.h>

enum { GRANULE_LOG2 = 6, GRANULE = 64, GRANULES = 4096, SLOTS = 300, STEPS = 20000, BASE = 1 << 20 };

static bool model[GRANULES];

static bool model_is_free(size_t start, size_t count) {
    return start + count <= GRANULES && !memchr(model + start, true, count);
}

static uintptr_t model_find(size_t count, size_t alignment) {
    for (size_t start = 0; start < GRANULES; start++)
        if ((BASE + start * GRANULE) % alignment == 0 && model_is_free(start, count))
            return BASE + start * GRANULE;
    return 0;
}

static void check_freed_pages(struct span pages, uintptr_t address, size_t size) {
    for (uintptr_t page = align_down(address, PAGE); page < address + size; page += PAGE)
        assert_int_equal(pages.start <= page && page < pages.end,
                         model_is_free((page - BASE) / GRANULE, PAGE / GRANULE));
}

static struct region whole_region(uintptr_t start, size_t size) {
    return (struct region){.span = {start, start + size}, .limit = start + size};
}

static struct area growing_area(size_t size) {
    struct area area;
    struct region room;
    assert_true(region_claim(&room, area_bitmap_size(size, 4) + size));
    struct region bitmap = region_split(&room, area_bitmap_size(size, 4));
    area_init(&area, room, 4, bitmap);
    return area;
}

static void test_first_fit_matches_the_model(void **state) {
    (void)state;
    static uint64_t used[GRANULES / 64];
    static struct span held[SLOTS];
    struct area area;
    area_init(&area, whole_region(BASE, (size_t)GRANULES * GRANULE), GRANULE_LOG2,
              whole_region((uintptr_t)used, sizeof used));
    size_t refusals = 0;
    for (int step = 0; step < STEPS; step++) {
        struct span *slot = &held[random_below(SLOTS)];
        size_t size = slot->start ? slot->end - slot->start : 1 + random_below(random_below(8) ? 1500 : 20000);
        size_t count = (size + GRANULE - 1) / GRANULE;
        if (slot->start) {
            memset(model + (slot->start - BASE) / GRANULE, false, count);
            check_freed_pages(area_give_back(&area, slot->start, size), slot->start, size);
            slot->start = 0;
        } else {
            size_t alignment = random_below(6) ? 1 : 1u << random_below(13);
            uintptr_t address = area_find(&area, size, alignment);
            assert_int_equal(address, model_find(count, alignment));
            refusals += !address;
            if (!address)
                continue;
            area_take(&area, address, size);
            memset(model + (address - BASE) / GRANULE, true, count);
            *slot = (struct span){address, address + size};
        }
        const bool *last = memrchr(model, true, GRANULES);
        assert_int_equal(area.top, last ? last - model + 1 : 0);
    }
    assert_true(refusals > 0);
}

static void test_data_is_zero_when_reused(void **state) {
    (void)state;
    enum { SIZE = 1 << 20, HELD = 20 };
    static const uint8_t zeros[30000];
    static struct span held[HELD];
    struct area area = growing_area(SIZE);
    for (int step = 0; step < 2000; step++) {
        struct span *slot = &held[random_below(HELD)];
        size_t size = slot->end - slot->start;
        if (slot->start) {
            assert_null(memchr((void *)slot->start, 0, size));
            area_release_data(&area, slot->start, size);
        }
        size = 1 + random_below(random_below(2) ? 100 : sizeof zeros);
        slot->start = area_allocate(&area, size, 16);
        slot->end = slot->start + size;
        assert_memory_equal((void *)slot->start, zeros, size);
        memset((void *)slot->start, 0xff, size);
    }
}

static void test_growth_stops_at_the_hosts_mapping(void **state) {
    (void)state;
    enum { MIB = 1 << 20 };
    struct area area = growing_area(64 * MIB);
    if (area.memory.is_reserved)
        skip();
    uintptr_t hosts = area.span.start + 32 * MIB;
    assert_ptr_equal(mmap((void *)hosts, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), hosts);
    *(char *)hosts = 7;
    uintptr_t first = area_allocate(&area, 16 * MIB, 1);
    assert_int_equal(first, area.span.start);
    assert_int_equal(area_allocate(&area, 17 * MIB, 1), 0);
    assert_false(span_holds(area.span, hosts));
    area_release_data(&area, first, 16 * MIB);
    area_shrink(&area);
    assert_int_equal(kernel(msync, first + MIB, PAGE, MS_ASYNC), -ENOMEM);
    region_release(&area.memory);
    assert_int_equal(*(char *)hosts, 7);
}

/* What a fork child finds if another thread had just mapped more. */
static void test_growth_that_was_cut_short(void **state) {
    (void)state;
    for (int was_mapped = 0; was_mapped < 2; was_mapped++) {
        struct region region;
        assert_true(region_claim(&region, 8 * PAGE));
        region.unsettled_end = region.span.start + 2 * PAGE;
        if (was_mapped)
            map_pages(region.span.start, 2 * PAGE, PROT_READ | PROT_WRITE);
        assert_true(region_grow(&region, region.span.start + 4 * PAGE));
        memset((void *)region.span.start, 1, 4 * PAGE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_first_fit_matches_the_model), cmocka_unit_test(test_data_is_zero_when_reused),
        cmocka_unit_test(test_growth_stops_at_the_hosts_mapping), cmocka_unit_test(test_growth_that_was_cut_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
