/* Redirects, cells, holds and retirement. */
#include "tests/pagein/synthetic.h"

#include <thaw/thaw.h>

static struct method *method_at(struct table *module, uint32_t index) {
    return pager_method_in(module, index);
}

static uintptr_t target_at(struct table *module, uint32_t index) {
    return ((struct entry *)pager_table_part(module, PART_DATA))[index].target;
}

static long native_code(void (*callback)(void), volatile int *gate) {
    return callback || gate ? 0 : 99;
}

static void test_only_stubs_are_methods(void **state) {
    (void)state;
    struct table *module = make_module(2, 100, 10);
    const uint8_t *stub = (const uint8_t *)stub_at(module, 1);
    assert_ptr_equal(pager_method_of(stub), method_at(module, 1));
    for (int offset = -11; offset < 100; offset++)
        assert_true(!offset || !pager_method_of(stub + offset));
    assert_null(pager_method_of(NULL));
    assert_null(pager_method_of(native_code));
}

static void test_a_pc_leads_to_its_method(void **state) {
    (void)state;
    struct table *module = make_module(3, 1000, 10);
    for (uint32_t i = 0; i < 3; i++) {
        call_method(module, i);
        uintptr_t start = 0;
        assert_ptr_equal(pager_method_at(target_at(module, i) + 999, &start), method_at(module, i));
        assert_int_equal(start, target_at(module, i));
    }
    assert_null(pager_method_at((uintptr_t)stub_at(module, 0), &(uintptr_t){0}));
}

static void test_redirects_follow_their_leaders(void **state) {
    (void)state;
    struct table *module = make_module(3, 100, 10);
    body_function *cell = NULL;
    assert_int_equal(pager_link_cell((void **)&cell, method_at(module, 0)), 0);
    assert_int_equal(cell(NULL, NULL), 10);
    assert_int_equal(pager_redirect(method_at(module, 0), stub_at(module, 1)), 0);
    assert_int_equal(cell(NULL, NULL), 11);
    assert_int_equal(pager_redirect(method_at(module, 1), stub_at(module, 2)), 0);
    assert_int_equal(pager_redirect(method_at(module, 2), stub_at(module, 0)), THAW_EINVAL);
    assert_int_equal(call_method(module, 0), 12);
    assert_true((uintptr_t)cell == target_at(module, 2));

    assert_int_equal(pager_evict(method_at(module, 0)), 0);
    assert_true((uintptr_t)cell == (uintptr_t)stub_at(module, 2) - STUB_CALL_SIZE);
    assert_int_equal(cell(NULL, NULL), 12);
    assert_int_equal(pager_redirect(method_at(module, 1), native_code), 0);
    assert_int_equal(cell(NULL, NULL), 99);
    assert_int_equal(pager_redirect(method_at(module, 0), NULL), 0);
    assert_int_equal(cell(NULL, NULL), 10);
    assert_int_equal(pager_link_cell((void **)&cell, NULL), 0);
    assert_true(cell == stub_at(module, 0));
}

static void test_a_long_chain_needs_no_stack(void **state) {
    (void)state;
    enum { LENGTH = 3000 };
    struct table *module = make_module(LENGTH, 60, 0);
    for (uint32_t i = 0; i + 1 < LENGTH; i++)
        assert_int_equal(pager_redirect(method_at(module, i), stub_at(module, i + 1)), 0);
    assert_int_equal(call_method(module, 0), LENGTH - 1);
    assert_true(target_at(module, 0) == target_at(module, LENGTH - 1));
    pager_destroy_table(module);
}

static void test_a_superseded_body_goes_when_its_call_ends(void **state) {
    (void)state;
    struct table *module = make_module(2, 100, 10), *heirs = make_module(1, 0, 0);
    start_sleeper(module, 0, NULL);
    assert_int_equal(pager_copy_body(method_at(heirs, 0), method_at(module, 0)), 0);
    assert_int_equal(pager_redirect(method_at(module, 0), stub_at(module, 1)), 0);
    collect_now(COLLECT_DUE);
    assert_int_equal(info_at(module, 0).evictions, 0);
    wake_sleeper();
    assert_int_equal(join_sleeper(), 10);
    collect_now(COLLECT_DUE);
    assert_int_equal(info_at(module, 0).evictions, 1);
    assert_int_not_equal(info_at(module, 1).state, METHOD_EVICTED);
    assert_int_equal(call_method(heirs, 0), 10);
}

static void test_a_held_method_stays(void **state) {
    (void)state;
    struct table *module = make_module(1, 100, 10);
    assert_int_equal(pager_hold(method_at(module, 0), true), 0);
    assert_int_equal(pager_evict(method_at(module, 0)), THAW_EINVAL);
    collect_now(COLLECT_ALL);
    assert_int_equal(info_at(module, 0).state, METHOD_RESIDENT);
    assert_int_equal(current_stats().pinned_bytes, 128);
    assert_int_equal(pager_hold(method_at(module, 0), false), 0);
    collect_now(COLLECT_ALL);
    assert_int_equal(info_at(module, 0).state, METHOD_EVICTED);
    assert_int_equal(current_stats().pinned_bytes, 0);
}

static void *answer_a_miss(struct method *method) {
    (void)method;
    collect_now(COLLECT_RETIRED);
    assert_null(pager_next_idle_table());
    return native_code;
}

static void test_a_call_in_the_trampoline_keeps_its_module(void **state) {
    (void)state;
    struct table *module = make_module(1, 0, 5);
    body_function *volatile pointer = stub_at(module, 0);
    on_miss = answer_a_miss;
    pager_retire_tables(&module, 1);
    assert_int_equal(pointer(NULL, NULL), 99);
    collect_now(COLLECT_RETIRED); /* whereas a function pointer does not */
    assert_int_equal((uintptr_t)pager_next_idle_table(), 5);
    pager_destroy_table(module);
}

static void test_a_group_is_idle_only_as_a_whole(void **state) {
    (void)state;
    struct pager_stats before = current_stats();
    struct table *group[] = {make_module(1, 100, 20), make_module(1, 100, 30)};
    start_sleeper(group[1], 0, NULL);
    pager_retire_tables(group, 2);
    collect_now(COLLECT_RETIRED);
    assert_null(pager_next_idle_table());
    wake_sleeper();
    assert_int_equal(join_sleeper(), 30);
    collect_now(COLLECT_DUE);
    assert_int_equal((uintptr_t)pager_next_idle_table(), 20);
    assert_null(pager_next_idle_table());
    pager_destroy_table(group[0]);
    pager_destroy_table(group[1]);
    struct pager_stats after = current_stats();
    assert_int_equal(after.methods, before.methods);
    assert_int_equal(after.resident_bytes, before.resident_bytes);
    assert_int_equal(after.stored_bytes, before.stored_bytes);
    assert_int_equal(after.retired_modules, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_superseded_body_goes_when_its_call_ends),
                                       cmocka_unit_test(test_a_held_method_stays),
                                       cmocka_unit_test(test_a_call_in_the_trampoline_keeps_its_module),
                                       cmocka_unit_test(test_a_group_is_idle_only_as_a_whole),
                                       cmocka_unit_test(test_only_stubs_are_methods),
                                       cmocka_unit_test(test_a_pc_leads_to_its_method),
                                       cmocka_unit_test(test_redirects_follow_their_leaders),
                                       cmocka_unit_test(test_a_long_chain_needs_no_stack)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
