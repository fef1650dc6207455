/* The unwind table against a list of blocks, searched as an unwinder searches it. */
#include "format/linked.h"
#include "pagein/zone/unwind.h"
#include "tests/pagein/check.h"

enum { CELLS = 200, CELL_GRANULES = 8, CELL = CELL_GRANULES * ZONE_GRANULE, TABLE_PAGES = 4, DISTANCE = 1 << 20 };

/* Each cell of the zone holds at most one block. */
static struct block {
    struct span span;
    struct unwind_range ranges[CELL_GRANULES];
    size_t count;
} blocks[CELLS];

static struct unwind_range search(const uint8_t *header, uint32_t count, uintptr_t pc) {
    const int32_t *slots = (const int32_t *)(header + UNWIND_HEADER_SIZE);
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *((uintptr_t)header + slots[2 * middle] <= pc ? &low : &high) = middle;
    }
    return (struct unwind_range){(uintptr_t)header + slots[2 * low], (uintptr_t)header + slots[2 * low + 1]};
}

static void check_blocks(const uint8_t *header, uint32_t count) {
    for (const struct block *block = blocks; block < blocks + CELLS; block++) {
        for (size_t i = 0; i < block->count; i++) {
            uintptr_t last = (i + 1 < block->count ? block->ranges[i + 1].start : block->span.end) - 1;
            assert_int_equal(search(header, count, block->ranges[i].start).fde, block->ranges[i].fde);
            assert_int_equal(search(header, count, last).start, block->ranges[i].start);
        }
    }
}

static void fill_cell(struct block *block, uintptr_t cell) {
    size_t first = random_below(CELL_GRANULES), granules = 1 + random_below(CELL_GRANULES - first);
    block->span = (struct span){cell + first * ZONE_GRANULE, cell + (first + granules) * ZONE_GRANULE};
    block->count = 1 + random_below(granules);
    /* Pinned code may have several functions in one granule. */
    for (size_t i = 0; i < block->count; i++)
        block->ranges[i] = (struct unwind_range){block->span.start + 20 * i, cell + random_below(1 << 16)};
}

static void run_model(intptr_t zone_from_table) {
    uint8_t *header = mmap(NULL, TABLE_PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t zone = (uintptr_t)header + zone_from_table, empty_fde = zone - 8;
    store32(header, 0x3b031b01);
    store32(header + 8, 1);
    store32(header + UNWIND_HEADER_SIZE, (uint32_t)(-2 * DISTANCE));
    struct unwind_table table;
    assert_true(unwind_init(&table, header, zone, empty_fde));

    bool shrank = false;
    for (size_t step = 0; step < 3000; step++) {
        /* The blocks in use ebb and flow, so that the table has cause to shrink. */
        size_t cell = random_below(CELLS), tide = step % 1000 < 200 ? CELLS : 10;
        struct block *block = &blocks[cell];
        uint32_t count_before = load32(header + 8);
        bool frees = block->count;
        if (frees)
            block->count = 0;
        else if (cell < tide)
            fill_cell(block, zone + cell * CELL);
        else
            continue;
        unwind_describe(&table, block->span, block->ranges, block->count);
        uintptr_t top = zone;
        for (size_t i = 0; i < CELLS; i++)
            top = blocks[i].count ? blocks[i].span.end : top;
        unwind_shrink(&table, top);
        shrank |= load32(header + 8) < count_before;
        check_blocks(header, load32(header + 8));
        if (frees) {
            check_blocks(header, count_before); /* as an unwinder that was interrupted would */
            assert_true(block->span.start >= top || search(header, count_before, block->span.start).fde == empty_fde);
        }
    }
    assert_int_equal(shrank, zone_from_table < 0);
    assert_int_equal(search(header, load32(header + 8), zone - 1).start, (uintptr_t)header - 2 * DISTANCE);
    for (size_t i = 0; i < CELLS; i++)
        blocks[i].count = 0;
}

static void test_table_below_the_zone(void **state) {
    (void)state;
    run_model(DISTANCE);
}

static void test_table_above_the_zone_shrinks(void **state) {
    (void)state;
    run_model(-DISTANCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_table_below_the_zone),
                                       cmocka_unit_test(test_table_above_the_zone_shrinks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
