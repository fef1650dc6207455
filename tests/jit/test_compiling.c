/* What an engine can ask of a compile: passes, CPU features, several files, its own names, and output to keep. */
#include "tests/jit/compiling.h"

static const char unoptimised[] = "define internal i32 @next(i32 %x) { %y = add i32 %x, 1  ret i32 %y }\n"
                                  "define linkonce_odr i32 @spare(i32 %x) { ret i32 9 }\n"
                                  "define i32 @f(i32 %x) { %slot = alloca i32  store i32 %x, ptr %slot\n"
                                  "  %a = load i32, ptr %slot  %b = call i32 @next(i32 %a)  ret i32 %b }\n";

/* ---- Passes and features ---- */

TEST(the_passes_are_apart_from_the_level) {
    const char *ir = compiled(unoptimised, NULL, THAW_IR);
    assert_false(has(ir, "alloca") || has(ir, "@next"));
    ir = compiled(unoptimised, OPTIONS(.passes = "", .opt_level = THAW_O3), THAW_IR);
    assert_true(has(ir, "alloca") && has(ir, "call i32 @next"));
    ir = compiled(unoptimised, OPTIONS(.passes = "function(mem2reg)", .opt_level = THAW_O0), THAW_IR);
    assert_true(!has(ir, "alloca") && has(ir, "call i32 @next"));

    const char *shift = "define i32 @f(i32 %x) { %y = udiv i32 %x, 10  ret i32 %y }";
    assert_true(has(compiled(shift, OPTIONS(.passes = "", .opt_level = THAW_O0), THAW_ASSEMBLY), "divl"));
    assert_false(has(compiled(shift, OPTIONS(.passes = "", .opt_level = THAW_O2), THAW_ASSEMBLY), "divl"));
}

TEST(a_load_runs_its_own_passes_at_any_level) {
    const char *const pipelines[] = {"", "default<O1>", "strip,cgscc(inline)"};
    for (size_t i = 0; i < sizeof pipelines / sizeof *pipelines; i++) {
        for (uint32_t level = THAW_O0; level <= THAW_O2; level += 2) {
            thaw_module *module =
                load(unoptimised, OPTIONS(.passes = pipelines[i], .opt_level = level, .flags = THAW_LAZY));
            assert_int_equal(call(module, "f", 1) + call(module, "spare", 0), 11);
            assert_int_equal(describe(symbol(module, "f")).opt_level, level);
            assert_ok(thaw_unload(module));
        }
    }
    assert_refused(try_load(unoptimised, OPTIONS(.passes = "sroa,nonsense"), NULL), THAW_EINVAL, "'nonsense'");
}

TEST(features_follow_the_name_of_the_cpu) {
    const char *ir = "define i32 @f(i32 %x) { %y = call i32 @llvm.ctpop.i32(i32 %x)  ret i32 %y }";
    const char *source = "int f(unsigned x) { return __builtin_popcount(x); }";
    const struct {
        const char *cpu;
        bool has_it;
    } cases[] = {{"x86-64", false},  {"x86-64,+sse3,+popcnt", true}, {"x86-64-v2", true},
                 {"-popcnt", false}, {"x86-64-v2,-popcnt", false},   {"native,-popcnt,+popcnt,", true}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *cpu = cases[i].cpu;
        assert_int_equal(has(compiled(ir, OPTIONS(.cpu = cpu), THAW_ASSEMBLY), "popcntl"), cases[i].has_it);
        assert_int_equal(has(compiled(source, OPTIONS(.cpu = cpu, .name = "f.c"), THAW_ASSEMBLY), "popcntl"),
                         cases[i].has_it);
    }
    watch_warnings();
    assert_int_equal(call(load(ir, OPTIONS(.cpu = "x86-64,+popcnt,-avx9", .flags = THAW_LAZY)), "f", 7), 3);
    assert_true(has(warnings, "'-avx9' has no effect") && !has(warnings, "popcnt"));
}

/* ---- Compiling without loading ---- */

TEST(an_object_is_loaded_later_with_no_compile) {
    const char *ir = "@calls = global i32 0  declare i32 @late(i32)\n"
                     "define i32 @f(i32 %x) { %n = atomicrmw add ptr @calls, i32 1 monotonic\n"
                     "  %y = call i32 @late(i32 %n)  ret i32 %y }";
    for (uint32_t level = THAW_O0; level <= THAW_O2; level += 2) {
        void *object;
        size_t size;
        int64_t fallbacks = thaw_statistic("fallback_loads");
        assert_ok(
            thaw_compile(ir, strlen(ir), OPTIONS(.opt_level = level, .flags = THAW_LAZY), THAW_OBJECT, &object, &size));
        assert_int_equal(thaw_statistic("fallback_loads"), fallbacks);
        int64_t compiles = thaw_statistic("jit_compiles");
        for (int copy = 0; copy < 2; copy++) {
            thaw_module *module;
            struct host host = {.imports = {{"late", abs}}};
            assert_ok(thaw_load_bytes(object, size, OPTIONS(.resolve = resolve_from_host, .user = &host), &module));
            assert_int_equal(call(module, "f", 0), 0);
            assert_int_equal(call(module, "f", 0), 1);
        }
        assert_int_equal(thaw_statistic("jit_compiles"), compiles);
        free(object);
    }
}

TEST(source_and_ir_compile_to_one_output) {
    const char *seven = file_of("define i32 @seven() { ret i32 7 }");
    const char *ir = compiled("int seven(void); int f(void) { return seven() * SIX; }",
                              OPTIONS(.name = "f.c", .arguments = ARGUMENTS(seven, "-DSIX=6")), THAW_IR);
    assert_true(has(ir, "ret i32 42") && has(ir, "@seven"));
    assert_true(has(compiled(NULL, OPTIONS(.name = seven), THAW_ASSEMBLY), "seven:"));
}

TEST(a_failed_compile_leaves_its_outputs_untouched) {
    void *out = &out;
    size_t size = 1;
    assert_refused(thaw_compile("bad", 3, NULL, THAW_OBJECT, &out, &size), THAW_ECOMPILE, "<bytes>:1:1");
    assert_refused(thaw_compile("", 0, NULL, 0, &out, &size), THAW_EINVAL, "THAW_OBJECT");
    assert_refused(thaw_compile("", 0, NULL, THAW_IR, NULL, &size), THAW_EINVAL, "place for the output");
    assert_refused(thaw_compile(NULL, 0, NULL, THAW_IR, &out, &size), THAW_EINVAL, "name of a file");
    assert_refused(thaw_compile(NULL, 0, OPTIONS(.name = "absent.ll"), THAW_IR, &out, &size), THAW_EIO, "absent.ll");
    assert_refused(thaw_compile("!<arch>\n", 8, NULL, THAW_IR, &out, &size), THAW_EINVAL, "only source and IR");
    assert_refused(thaw_compile("", 0, OPTIONS(.arguments = ARGUMENTS("-lm")), THAW_IR, &out, &size), THAW_EINVAL,
                   "only source and IR");
    assert_true(out == &out && size == 1);
}

/* ---- Several files ---- */

static const char caller[] = "declare i32 @g(i32)  define i32 @f(i32 %x) { %y = call i32 @g(i32 %x)  ret i32 %y }";

TEST(the_ir_files_of_a_load_inline_into_each_other) {
    const char *callee = file_of("define i32 @g(i32 %x) { ret i32 5 }");
    thaw_module *module = load(caller, OPTIONS(.arguments = ARGUMENTS(callee)));
    assert_int_equal(call(module, "f", 0), 5);
    assert_refused(thaw_replace(symbol(module, "g"), abs, NULL), THAW_EFIXED, "inlined or folded into 'f'");

    /* Nothing else defines g, and the copy comes before the file that wants it. */
    const char *copy = file_of("define available_externally i32 @g(i32 %x) alwaysinline { ret i32 6 }\n"
                               "define linkonce_odr i32 @spare(i32 %x) { ret i32 9 }");
    const char *const *files = ARGUMENTS(copy, file_of(caller));
    for (uint32_t level = THAW_O0; level <= THAW_O2; level += 2) {
        module = load("", OPTIONS(.opt_level = level, .arguments = files));
        assert_int_equal(call(module, "f", 0) + call(module, "spare", 0), 15);
    }
}

TEST(merged_files_keep_their_statics_and_their_errors) {
    const char *other = file_of("@n = internal global i32 2\n"
                                "define i32 @g(i32 %x) { %n = load volatile i32, ptr @n  ret i32 %n }");
    thaw_module *module = load("@n = internal global i32 1\n"
                               "define i32 @f(i32 %x) { %n = load volatile i32, ptr @n  ret i32 %n }",
                               OPTIONS(.arguments = ARGUMENTS(other)));
    assert_int_equal(10 * call(module, "f", 0) + call(module, "g", 0), 12);
    assert_refused(try_load("@g = global i32 0", OPTIONS(.arguments = ARGUMENTS(other)), NULL), THAW_ESYMBOL,
                   "duplicate symbol");
    const char *bad = file_of("define void @h() { ret i32 0 }");
    assert_refused(try_load(caller, OPTIONS(.arguments = ARGUMENTS(other, bad)), NULL), THAW_ECOMPILE, bad);
}

TEST(files_that_cannot_be_merged_are_linked) {
    const char *two = file_of("!llvm.module.flags = !{!0}  !0 = !{i32 1, !\"wchar_size\", i32 2}\n"
                              "define i32 @g(i32 %x) { ret i32 5 }");
    const char *four = file_of("!llvm.module.flags = !{!0}  !0 = !{i32 1, !\"wchar_size\", i32 4}");
    assert_int_equal(call(load(caller, OPTIONS(.arguments = ARGUMENTS(two, four))), "f", 0), 5);
}

/* ---- The host's names ---- */

static int negate(int x) {
    return -x;
}

TEST(the_host_defines_a_name_for_all_later_loads) {
    assert_refused(try_load(caller, NULL, NULL), THAW_ESYMBOL, "'g'");
    assert_ok(thaw_define("g", abs));
    thaw_module *early = load(caller, NULL);
    assert_ok(thaw_define("g", negate));
    assert_ptr_equal(thaw_symbol(NULL, "g"), negate);
    assert_int_equal(call(early, "f", 3), 3);
    assert_int_equal(call(load(caller, OPTIONS(.flags = THAW_LAZY)), "f", 3), -3);
    struct host host = {.imports = {{"g", abs}}};
    assert_int_equal(call(load(caller, OPTIONS(.resolve = resolve_from_host, .user = &host)), "f", 3), 3);
    assert_ok(thaw_define("g", NULL));
    assert_null(thaw_symbol(NULL, "g"));
    assert_refused(try_load(caller, NULL, NULL), THAW_ESYMBOL, "'g'");
    assert_refused(thaw_define(NULL, abs), THAW_EINVAL, "needs a name");
}

TEST(a_defined_variable_wins_over_the_process_and_over_a_shared_one) {
    static int number = 40;
    assert_ok(thaw_define("opterr", &number) || thaw_define("shared", &number));
    const char *ir = "@opterr = external global i32  @shared = common global i32 0\n"
                     "define i32 @f(i32 %x) { store i32 %x, ptr @shared  %y = load i32, ptr @opterr  ret i32 %y }";
    assert_int_equal(call(load(ir, NULL), "f", 1), 40);
    thaw_module *global = load(ir, OPTIONS(.flags = THAW_GLOBAL));
    call(global, "f", 2);
    assert_int_equal(number, 2);
    assert_ptr_equal(symbol(global, "shared"), &number);
    assert_ok(thaw_unload(global) || thaw_define("opterr", NULL) || thaw_define("shared", NULL));
}

static __attribute__((noinline)) void define_from_unloaded_module(struct host *host) {
    thaw_module *owner = load_adder(2, HOSTED(host));
    assert_ok(thaw_define("g", symbol(owner, "f")) || thaw_unload(owner));
}

TEST(a_definition_and_its_importers_keep_a_module_alive) {
    static struct host host;
    define_from_unloaded_module(&host);
    assert_kept(&host);
    thaw_module *user = load(caller, NULL);
    assert_ok(thaw_define("g", NULL));
    assert_kept(&host);
    assert_int_equal(call(user, "f", 1), 3);
    assert_ok(thaw_unload(user));
    clear_stack();
    collect_until_freed(&host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_passes_are_apart_from_the_level),
        cmocka_unit_test(a_load_runs_its_own_passes_at_any_level),
        cmocka_unit_test(features_follow_the_name_of_the_cpu),
        cmocka_unit_test(an_object_is_loaded_later_with_no_compile),
        cmocka_unit_test(source_and_ir_compile_to_one_output),
        cmocka_unit_test(a_failed_compile_leaves_its_outputs_untouched),
        cmocka_unit_test(the_ir_files_of_a_load_inline_into_each_other),
        cmocka_unit_test(merged_files_keep_their_statics_and_their_errors),
        cmocka_unit_test(files_that_cannot_be_merged_are_linked),
        cmocka_unit_test(the_host_defines_a_name_for_all_later_loads),
        cmocka_unit_test(a_defined_variable_wins_over_the_process_and_over_a_shared_one),
        cmocka_unit_test(a_definition_and_its_importers_keep_a_module_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
