/* A weak name that several global modules define is one thing, and lasts while any of them does. */
#include "tests/loader/support.h"

static const uint32_t ways[] = {THAW_GLOBAL, THAW_GLOBAL | THAW_LAZY};

/* `bump_N` counts in the shared variable, and `address_N` gives the shared function's address. */
static thaw_module *load_definer(const char *variable, const char *function, int number,
                                 const thaw_load_options *options) {
    char ir[512];
    snprintf(ir, sizeof ir,
             "@count = %s global i32 0\n"
             "define %s i32 @shared(i32 %%x) { ret i32 7 }\n"
             "define ptr @address_%d() { ret ptr @shared }\n"
             "define i32 @bump_%d(i32 %%x) { %%a = load i32, ptr @count  %%b = add i32 %%a, 1\n"
             "  store i32 %%b, ptr @count  ret i32 %%b }",
             variable, function, number, number);
    return load(ir, options);
}

static void *address_from(thaw_module *module, const char *name) {
    return ((void *(*)(void))symbol(module, name))();
}

TEST(definers_share_variables_and_functions_until_the_last_is_gone) {
    static const char *const linkages[][2] = {{"common", "weak"},
                                              {"weak dso_local", "linkonce"},
                                              {"linkonce_odr", "linkonce_odr"},
                                              {"weak_odr thread_local", "weak_odr dso_local"},
                                              {"linkonce_odr dso_local thread_local(localexec)", "weak_odr"}};
    for (size_t i = 0; i < 2 * sizeof linkages / sizeof *linkages; i++) {
        const char *variable = linkages[i / 2][0], *function = linkages[i / 2][1];
        struct host hosts[3] = {0};
        thaw_module *first = load_definer(variable, function, 1, HOSTED(&hosts[0], .flags = ways[i % 2]));
        thaw_module *second = load_definer(variable, function, 2, HOSTED(&hosts[1], .flags = ways[i % 2]));
        static void *volatile count; /* on the stack, it would keep its module */
        void *shared = symbol(first, "shared");
        count = symbol(first, "count");
        assert_int_equal(call(first, "bump_1", 0), 1);
        assert_int_equal(call(second, "bump_2", 0), 2);
        assert_ptr_equal(address_from(second, "address_2"), shared);
        assert_ptr_equal(symbol(second, "count"), count);

        assert_ok(thaw_unload(first) || thaw_trim());
        assert_null(thaw_symbol(NULL, "bump_1"));
        thaw_module *third = load_definer(variable, function, 3, HOSTED(&hosts[2], .flags = ways[i % 2]));
        assert_ok(thaw_unload(second) || thaw_trim());
        assert_int_equal(call(third, "bump_3", 0), 3);
        assert_ptr_equal(symbol(NULL, "count"), count);
        assert_ptr_equal(symbol(NULL, "shared"), shared);
        assert_int_equal(call(third, "shared", 0), 7);

        assert_ok(thaw_unload(third));
        assert_null(thaw_symbol(NULL, "shared"));
        clear_stack();
        for (size_t j = 0; j < 3; j++)
            collect_until_freed(&hosts[j]);
    }
}

TEST(calls_reach_the_first_definition_in_every_tier) {
    assert_ok(thaw_configure("threshold", "2") || thaw_configure("wait", "1"));
    thaw_module *first = load("define weak i32 @chosen() { ret i32 1 }", OPTIONS(.flags = THAW_GLOBAL));
    for (size_t i = 0; i < 2; i++) {
        thaw_module *second = load("define weak dso_local i32 @chosen() { ret i32 2 }\n"
                                   "define i32 @f(i32 %x) { %y = call i32 @chosen()  ret i32 %y }",
                                   OPTIONS(.flags = ways[i]));
        for (int round = 0; round < 5000; round++)
            assert_int_equal(call(second, "f", 0), 1);
        assert_int_equal(describe(symbol(second, "f")).tier, i ? THAW_TIER_OPTIMISED : 0);
        assert_ok(thaw_unload(second));
    }
    assert_ok(thaw_unload(first));
}

TEST(private_modules_and_hidden_names_share_nothing) {
    thaw_module *modules[] = {load_definer("weak", "weak", 1, OPTIONS(.flags = THAW_GLOBAL)),
                              load_definer("weak", "weak", 2, NULL),
                              load_definer("weak hidden", "weak hidden", 3, OPTIONS(.flags = THAW_GLOBAL))};
    for (size_t i = 1; i < 3; i++) {
        assert_ptr_not_equal(symbol(modules[i], "count"), symbol(modules[0], "count"));
        assert_ptr_not_equal(symbol(modules[i], "shared"), symbol(modules[0], "shared"));
        assert_ok(thaw_unload(modules[i]));
    }
    assert_ok(thaw_unload(modules[0]));
}

TEST(a_common_symbol_cannot_grow) {
    thaw_module *small = load("@block = common global i32 0", OPTIONS(.name = "small", .flags = THAW_GLOBAL));
    assert_refused(try_load("@block = common global i64 0", OPTIONS(.flags = THAW_GLOBAL), NULL), THAW_ESYMBOL,
                   "'block' is larger than it is in small");
    assert_ok(thaw_unload(small));
}

static int constructed, destroyed;

TEST(an_inline_static_outlives_the_module_that_initialised_it) {
    const char *source =
        "extern \"C\" int constructed, destroyed;\n"
        "struct Kept { const char *text = \"text\"; Kept() { constructed++; } ~Kept() { destroyed++; } };\n"
        "inline Kept &kept() { static Kept one; return one; }\n"
        "extern \"C\" int NAME(int i) { return kept().text[i]; }";
    struct host hosts[2] = {{.imports = {{"constructed", &constructed}, {"destroyed", &destroyed}}},
                            {.imports = {{"constructed", &constructed}, {"destroyed", &destroyed}}}};
    thaw_module *first = load(source, HOSTED(&hosts[0], .name = "a.cpp", .flags = THAW_GLOBAL,
                                             .arguments = ARGUMENTS("-DNAME=from_first", "-lstdc++")));
    thaw_module *second = load(source, HOSTED(&hosts[1], .name = "b.cpp", .flags = THAW_GLOBAL,
                                              .arguments = ARGUMENTS("-DNAME=from_second", "-lstdc++")));
    assert_ptr_equal(symbol(first, "_Z4keptv"), symbol(second, "_Z4keptv"));
    assert_int_equal(call(second, "from_second", 0), 't');
    assert_ok(thaw_unload(second));
    clear_stack();
    assert_kept(&hosts[1]);
    assert_int_equal(call(first, "from_first", 1), 'e');
    assert_true(constructed == 1 && destroyed == 0);
    assert_ok(thaw_unload(first));
    clear_stack();
    collect_until_freed(&hosts[0]);
    collect_until_freed(&hosts[1]);
    assert_int_equal(destroyed, 1);
}

static thaw_module *overtaker;
static int link_count;

/* Runs after the load has looked for another definer of `raced`, and before it publishes its own. */
static void *load_overtaker(void *user, const char *name) {
    (void)name;
    if (!link_count++)
        overtaker = load("@raced = weak global i32 0", OPTIONS(.flags = THAW_GLOBAL));
    return user;
}

TEST(loads_that_overlap_share_too) {
    /* Symbols are resolved in the order in which the object's assembly first names them. */
    const char *ir = "@raced = weak global i32 0  @late = external global i32  @pointer = global ptr @late";
    thaw_module *module = load(ir, OPTIONS(.flags = THAW_GLOBAL, .resolve = load_overtaker, .user = &constructed));
    assert_ptr_equal(symbol(module, "raced"), symbol(overtaker, "raced"));
    assert_int_equal(link_count, 2);
}

TEST(a_linkonce_function_is_found_at_every_level) {
    const char *ir = "define linkonce_odr i32 @unused(i32 %x) { ret i32 9 }\n"
                     "define linkonce_odr i32 @inlined(i32 %x) { ret i32 8 }\n"
                     "define i32 @f(i32 %x) { %y = call i32 @inlined(i32 %x)  ret i32 %y }";
    for (uint32_t i = 0; i < 2 * THAW_O3; i++) {
        thaw_module *module = load(ir, OPTIONS(.opt_level = THAW_O0 + i / 2, .flags = i % 2 ? THAW_LAZY : 0));
        assert_int_equal(call(module, "unused", 0), 9);
        assert_int_equal(call(module, "inlined", 0), 8);
        assert_ok(thaw_unload(module));
    }
}

int main(void) {
#ifdef __SANITIZE_ADDRESS__
    /* It stores the return address of each malloc() for ever, and a scan of memory would take that for a frame. */
    thaw_configure("stacks", "threads");
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(definers_share_variables_and_functions_until_the_last_is_gone),
        cmocka_unit_test(calls_reach_the_first_definition_in_every_tier),
        cmocka_unit_test(private_modules_and_hidden_names_share_nothing),
        cmocka_unit_test(a_common_symbol_cannot_grow),
        cmocka_unit_test(an_inline_static_outlives_the_module_that_initialised_it),
        cmocka_unit_test(loads_that_overlap_share_too),
        cmocka_unit_test(a_linkonce_function_is_found_at_every_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
