/* thaw_add_runtime(). The host's copies of the runtime's functions answer wrongly, which shows which copy ran. */
#include "tests/jit/compiling.h"

enum { HOSTS = -1 };

static int hosts_copy(int x) {
    (void)x;
    return HOSTS;
}

static void add(const char *text, const char *name) {
    assert_ok(thaw_add_runtime(text, strlen(text), OPTIONS(.name = name)));
}

static const char *caller_of(const char *name) {
    static char ir[256];
    snprintf(ir, sizeof ir, "declare i32 @%s(i32)  define i32 @f(i32 %%x) { %%y = call i32 @%s(i32 %%x)  ret i32 %%y }",
             name, name);
    return ir;
}

static int call_from_load(const char *name, int argument, const thaw_load_options *options) {
    assert_ok(thaw_define(name, hosts_copy));
    thaw_module *module = load(caller_of(name), options);
    int result = call(module, "f", argument);
    assert_ok(thaw_unload(module));
    return result;
}

TEST(later_loads_inline_from_it) {
    assert_int_equal(call_from_load("plus_one", 1, NULL), HOSTS);
    add("define i32 @plus_one(i32 %x) { %y = add i32 %x, 1  ret i32 %y }\n"
        "define available_externally i32 @forced(i32 %x) alwaysinline { ret i32 8 }",
        "runtime.ll");
    assert_int_equal(call_from_load("plus_one", 1, NULL), 2);
    assert_int_equal(call_from_load("plus_one", 1, OPTIONS(.passes = "cgscc(inline)")), 2);
    assert_int_equal(call_from_load("plus_one", 1, OPTIONS(.passes = "")), HOSTS);
    assert_int_equal(call_from_load("plus_one", 1, OPTIONS(.opt_level = THAW_O0)), HOSTS);
    assert_int_equal(call_from_load("forced", 1, OPTIONS(.opt_level = THAW_O0)), 8);
    assert_int_equal(call_from_load("forced", 1, OPTIONS(.flags = THAW_LAZY)), 8);
    assert_false(has(compiled(caller_of("plus_one"), NULL, THAW_IR), "call i32"));

    thaw_module *own = load("define i32 @plus_one(i32 %x) { ret i32 0 }\n"
                            "define i32 @f(i32 %x) { %y = call i32 @plus_one(i32 %x)  ret i32 %y }",
                            NULL);
    assert_int_equal(call(own, "f", 1), 0);
}

TEST(one_runtime_may_use_another_and_the_first_definition_counts) {
    add("declare i32 @inner(i32)  define i32 @outer(i32 %x) { %y = call i32 @inner(i32 %x)  ret i32 %y }", NULL);
    add("define i32 @inner(i32 %x) { ret i32 1 }  define i32 @outer(i32 %x) { ret i32 2 }", NULL);
    add("define i32 @inner(i32 %x) { ret i32 3 }", NULL);
    assert_int_equal(call_from_load("outer", 0, NULL), 1);
}

static const char stateful[] =
    "static int count; int total; _Thread_local int mine; extern int absent(void);\n"
    "static const int squares[] = {0, 1, 4, 9}, sentinel = 1;\n"
    "static __attribute__((noinline)) int bump(void) { return ++count; }\n"
    "static __attribute__((noinline)) int cube(int x) { return x * x * x; }\n"
    "static int callback(int x) { return x; }\n"
    "static int (*const handlers[])(void) = {bump, absent};\n"
    "__attribute__((constructor)) static void start(void) { total = absent(); }\n"
    "int counted(int x) { return ++count; }\n"
    "int counted_below(int x) { return bump(); }\n"
    "int counted_by_table(int x) { return handlers[x](); }\n"
    "int sentinel_address(int x) { return (int)(long)&sentinel; }\n"
    "int callback_address(int x) { return (int)(long)callback; }\n"
    "__attribute__((weak)) int overridable(int x) { return 1; }\n" REPLACEABLE "int replaceable(int x) { return 1; }\n"
    "int pure(int x) { return squares[x] + cube(x); }\n"
    "int other_name(int x) __attribute__((alias(\"pure\")));\n"
    "int add_up(int x) { return total += x; }\n"
    "int add_mine(int x) { return mine += x; }\n";

TEST(no_state_and_no_identity_is_copied) {
    static int total = 100;
    static _Thread_local int mine = 200;
    add(stateful, "stateful.c");
    const char *const kept[] = {"counted",          "counted_below", "counted_by_table", "sentinel_address",
                                "callback_address", "overridable",   "replaceable",      "other_name"};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        assert_int_equal(call_from_load(kept[i], 0, NULL), HOSTS);
    assert_int_equal(call_from_load("pure", 3, NULL), 9 + 27);
    assert_refused(try_load(caller_of("add_up"), NULL, NULL), THAW_ESYMBOL, "'total'");
    assert_ok(thaw_define("total", &total) || thaw_define("mine", &mine));
    assert_int_equal(call_from_load("add_up", 5, NULL) + call_from_load("add_mine", 6, NULL), 311);
    assert_int_equal(total + mine, 311);
}

TEST(a_copy_that_is_not_inlined_imports_nothing) {
    add("@missing = external global i32\n"
        "define internal i32 @below() noinline { %y = load volatile i32, ptr @missing  ret i32 %y }\n"
        "define i32 @above(i32 %x) { %y = call i32 @below()  ret i32 %y }",
        NULL);
    assert_int_equal(call_from_load("above", 0, OPTIONS(.passes = "sroa")), HOSTS);
}

TEST(an_inline_function_of_cxx_needs_no_copy_in_the_host) {
    add("template <int N> [[gnu::noinline]] int times(int x) { return N * x; }\n"
        "extern \"C\" int thrice(int x) { return times<3>(x); }",
        "templates.cpp");
    assert_int_equal(call_from_load("thrice", 2, NULL), 6);
}

TEST(what_loads_may_have_inlined_cannot_be_replaced) {
    const char *ir = "define i32 @fixed(i32 %x) { ret i32 1 }\n"
                     "define i32 @open(i32 %x) \"thaw-replaceable\" { ret i32 2 }";
    add(ir, NULL);
    thaw_module *code = load(ir, OPTIONS(.flags = THAW_GLOBAL)), *user = load(caller_of("open"), NULL);
    assert_refused(thaw_replace(symbol(code, "fixed"), hosts_copy, NULL), THAW_EFIXED, "thaw_add_runtime");
    assert_ok(thaw_replace(symbol(code, "open"), hosts_copy, NULL));
    assert_int_equal(call(user, "f", 0), HOSTS);
    assert_ok(thaw_unload(user) || thaw_unload(code));
}

TEST(a_runtime_that_is_bad_or_useless_is_reported) {
    assert_refused(thaw_add_runtime("bad", 3, OPTIONS(.name = "bad.ll")), THAW_ECOMPILE, "bad.ll:1:1");
    watch_warnings();
    add("define i32 @big(i32 %x) noinline optnone { ret i32 1 }", "unoptimised.ll");
    assert_true(has(warnings, "unoptimised.ll: warning: nothing in it can be inlined"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(later_loads_inline_from_it),
        cmocka_unit_test(one_runtime_may_use_another_and_the_first_definition_counts),
        cmocka_unit_test(no_state_and_no_identity_is_copied),
        cmocka_unit_test(a_copy_that_is_not_inlined_imports_nothing),
        cmocka_unit_test(an_inline_function_of_cxx_needs_no_copy_in_the_host),
        cmocka_unit_test(what_loads_may_have_inlined_cannot_be_replaced),
        cmocka_unit_test(a_runtime_that_is_bad_or_useless_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
