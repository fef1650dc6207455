/* The allocator against an array of flags. */
#include "pagein/area.h"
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

static void test_first_fit_matches_the_model(void **state) {
    (void)state;
    static uint64_t used[GRANULES / 64];
    static struct span held[SLOTS];
    struct area area;
    area_init(&area, (struct span){BASE, BASE + GRANULES * GRANULE}, GRANULE_LOG2, used);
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
    static uint64_t used[SIZE / 16 / 64];
    static const uint8_t zeros[30000];
    static struct span held[HELD];
    uintptr_t base = map_pages(0, SIZE, PROT_NONE);
    struct area area;
    area_init(&area, (struct span){base, base + SIZE}, 4, used);
    for (int step = 0; step < 2000; step++) {
        struct span *slot = &held[random_below(HELD)];
        size_t size = slot->end - slot->start;
        if (slot->start) {
            assert_null(memchr((void *)slot->start, 0, size));
            area_release_data(&area, slot->start, size);
        }
        size = 1 + random_below(random_below(2) ? 100 : sizeof zeros);
        slot->start = area_allocate_data(&area, size, 16);
        slot->end = slot->start + size;
        assert_memory_equal((void *)slot->start, zeros, size);
        memset((void *)slot->start, 0xff, size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_first_fit_matches_the_model),
                                       cmocka_unit_test(test_data_is_zero_when_reused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
