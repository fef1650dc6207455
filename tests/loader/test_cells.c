/* What a VM needs: linked cells and stack maps. examples/vm puts them together. */
#include "tests/loader/support.h"

typedef int sender(void **cell, int x);

static void assert_leads_to_code_of(void *cell, void *method) {
    thaw_location location = {.size = sizeof location};
    assert_int_equal(thaw_find_pc(cell, &location), 0);
    assert_ptr_equal(location.method, method);
    assert_int_equal(location.offset, 0);
}

TEST(many_cells_follow_one_method_with_no_extra_jump) {
    enum { CLASSES = 1000 };
    static void *slots[CLASSES];
    struct host host = {0};
    sender *send = symbol(load(sender_ir, NULL), "send");
    thaw_module *module = load_adder(1, HOSTED(&host));
    void *inherited = symbol(module, "f"), *version = symbol(load_adder(2, NULL), "f");
    for (int i = 0; i < CLASSES; i++)
        assert_ok(thaw_link(&slots[i], inherited));
    assert_ok(thaw_unload(module));
    for (int round = 0; round < 4; round++) {
        assert_ok(thaw_replace(inherited, round % 2 ? version : NULL, NULL));
        assert_kept(&host);
        assert_int_equal(describe(inherited).state, THAW_EVICTED);
        assert_int_equal(send(&slots[round], 10), 11 + round % 2);
        for (int i = 0; i < CLASSES; i++)
            assert_leads_to_code_of(slots[i], round % 2 ? version : inherited);
    }
    for (int i = 0; i < CLASSES; i++)
        assert_ok(thaw_link(&slots[i], i % 2 ? (void *)abs : NULL));
    assert_null(slots[0]);
    assert_int_equal(send(&slots[1], -4), 4);
    assert_refused(thaw_link((void **)((uintptr_t)slots + 1), version), THAW_EINVAL, "aligned");
    collect_until_freed(&host);
}

TEST(modules_whose_caches_link_to_each_other_go_together) {
    const char *ir = "@cache = global ptr null\ndefine i32 @f(i32 %x) { ret i32 %x }";
    struct host first = {0}, second = {0};
    thaw_module *a = load(ir, HOSTED(&first)), *b = load(ir, HOSTED(&second));
    assert_ok(thaw_link(symbol(a, "cache"), symbol(a, "f")) || thaw_link(symbol(a, "cache"), symbol(b, "f")));
    assert_ok(thaw_link(symbol(b, "cache"), symbol(a, "f")) || thaw_unload(a));
    assert_kept(&first);
    assert_ok(thaw_unload(b));
    collect_until_freed(&first);
    assert_int_equal(second.freed, 1);
}

static void **dying_cell;
static void *target;

static void relink(void *unused) {
    (void)unused;
    assert_ok(thaw_link(dying_cell, target));
    dying_cell = NULL;
}

TEST(a_cell_that_is_linked_as_its_module_goes_is_not_followed_afterwards) {
    struct host host = {0};
    thaw_module *owner = load("@cache = global ptr null", OPTIONS(.freed = relink)),
                *module = load_adder(1, HOSTED(&host));
    dying_cell = symbol(owner, "cache");
    target = symbol(module, "f");
    assert_ok(thaw_unload(owner) || thaw_collect());
    assert_null(dying_cell);
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
}

static const char statepoint_ir[] =
    "declare void @collect()\n"
    "declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)\n"
    "declare ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token, i32, i32)\n"
    "define ptr addrspace(1) @f(ptr addrspace(1) %object) gc \"statepoint-example\" {\n"
    "  %token = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 77, i32 0,\n"
    "      ptr elementtype(void ()) @collect, i32 0, i32 0, i32 0, i32 0) [\"gc-live\"(ptr addrspace(1) %object)]\n"
    "  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %token, i32 0, i32 0)\n"
    "  ret ptr addrspace(1) %moved }";

static uintptr_t collected_at;
static void *collected_in;

/* The record's header takes 16 bytes, and each location 12. A statepoint's first three are constants. */
static __attribute__((noinline)) void move_object(void) {
    thaw_location location = {.size = sizeof location};
    assert_int_equal(thaw_find_pc(__builtin_return_address(0), &location), 0);
    assert_non_null(location.stack_map);
    assert_int_equal(*(const uint64_t *)location.stack_map, 77);
    int32_t offset = ((const int32_t *)location.stack_map)[(16 + 3 * 12 + 8) / 4];
    assert_in_range(offset, 0, location.frame_size - 8);
    *(uintptr_t *)((uintptr_t)__builtin_dwarf_cfa() + (uintptr_t)offset) += 16;
    collected_at = ~(uintptr_t)__builtin_return_address(0);
    collected_in = location.method;
}

TEST(stack_maps_follow_a_body_that_moves_or_is_wrapped) {
    struct host host = {.imports = {{"collect", move_object}}};
    uintptr_t (*f)(uintptr_t) = symbol(load(statepoint_ir, HOSTED(&host)), "f"), (*previous)(uintptr_t);
    assert_int_equal(f(1000), 1016);
    uintptr_t first = collected_at;
    assert_ok(thaw_trim());
    for (int i = 0; i < 20; i++)
        assert_ok(thaw_advise(symbol(load_adder(i, NULL), "f"), THAW_PIN));
    assert_int_equal(f(2000), 2016);
    assert_int_not_equal(collected_at, first);
    assert_ok(thaw_replace(f, labs, (void **)&previous));
    assert_int_equal(previous(3000), 3016);
    assert_ptr_equal(collected_in, f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_cells_follow_one_method_with_no_extra_jump),
        cmocka_unit_test(modules_whose_caches_link_to_each_other_go_together),
        cmocka_unit_test(a_cell_that_is_linked_as_its_module_goes_is_not_followed_afterwards),
        cmocka_unit_test(stack_maps_follow_a_body_that_moves_or_is_wrapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
