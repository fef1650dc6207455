#include "format/dwarf_moves.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { HOME = 0x1000, SIZE = 0x20, NEW_PLACE = 0x8000, BIAS = 0x100000 };

/* By way of .debug_aranges, the simplest section that holds an address. */
static uint64_t translated(struct relocation_plan plan, uint64_t address) {
    uint64_t words[4] = {sizeof words - sizeof(uint32_t), 0, address, 1};
    struct move move = {HOME, SIZE, NEW_PLACE};
    plan.moves = (struct buffer){.bytes = (uint8_t *)&move, .size = sizeof move};
    dwarf_relocate_aranges(&(struct buffer){.bytes = (uint8_t *)words, .size = sizeof words}, &plan);
    return words[2];
}

static void puts_no_absent_body_behind_a_resident_one(void **state) {
    (void)state;
    struct relocation_plan plan = {.homes_start = HOME, .homes_end = HOME + 2 * SIZE, .bias = BIAS};
    assert_int_equal(translated(plan, HOME + SIZE - 1), NEW_PLACE + SIZE - 1);
    assert_int_equal(translated(plan, HOME + SIZE), 0);
    assert_int_equal(translated(plan, HOME - 1), HOME - 1 + BIAS);
}

static void moves_a_final_return_address_in_a_file(void **state) {
    (void)state;
    assert_int_equal(translated((struct relocation_plan){0}, HOME + SIZE), NEW_PLACE + SIZE);
    assert_int_equal(translated((struct relocation_plan){0}, HOME + SIZE + 1), HOME + SIZE + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(puts_no_absent_body_behind_a_resident_one),
        cmocka_unit_test(moves_a_final_return_address_in_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
