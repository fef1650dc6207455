/* Loading: inputs, options, scopes, imports, thread-local data and the code cache. */
#include "tests/loader/support.h"

#include <sys/wait.h>

TEST(names_are_private_unless_asked) {
    const char *user = "declare i32 @f(i32)\ndefine i32 @g(i32 %x) { %y = call i32 @f(i32 %x)  ret i32 %y }";
    thaw_module *one = load_adder(1, NULL), *two = load_adder(2, NULL), *untouched = one;
    assert_int_equal(call(one, "f", 10) * call(two, "f", 10), 11 * 12);
    assert_null(thaw_symbol(NULL, "f"));
    assert_refused(try_load(user, OPTIONS(.name = "user"), &untouched), THAW_ESYMBOL, "user: undefined symbol 'f'");
    assert_ptr_equal(untouched, one);

    thaw_module *global = load_adder(3, OPTIONS(.name = "first", .flags = THAW_GLOBAL)), *importer = load(user, NULL);
    assert_int_equal(call(importer, "g", 10), 13);
    assert_ptr_equal(thaw_symbol(NULL, "f"), symbol(global, "f"));
    assert_refused(try_load("define void @f() { ret void }", OPTIONS(.flags = THAW_GLOBAL), NULL), THAW_ESYMBOL,
                   "duplicate symbol 'f', which first defines");
    assert_ok(thaw_unload(global));
    assert_null(thaw_symbol(NULL, "f"));
    assert_int_equal(call(importer, "g", 10), 13);
    assert_ptr_equal(thaw_symbol(NULL, "thaw_trim"), thaw_trim);
}

TEST(a_name_that_any_of_a_module_s_files_hides_is_not_global) {
    char path[] = "/tmp/thaw-test-XXXXXX.ll";
    const char *hider = "declare hidden i32 @f(i32)\ndefine i32 @g(i32 %x) { %y = call i32 @f(i32 %x)  ret i32 %y }";
    int file = mkstemps(path, strlen(".ll"));
    assert_int_equal(write(file, hider, strlen(hider)), strlen(hider));
    close(file);
    thaw_module *module = load_adder(1, OPTIONS(.flags = THAW_GLOBAL, .arguments = ARGUMENTS(path)));
    unlink(path);
    assert_int_equal(call(NULL, "g", 10), 11);
    assert_null(thaw_symbol(NULL, "f"));
    assert_ok(thaw_unload(module));
}

static int triple(int x) {
    return 3 * x;
}

TEST(the_host_is_asked_first) {
    int variable = 5;
    struct host host = {.imports = {{"atoi", triple}, {"variable", &variable}}};
    thaw_module *module = load("int atoi(int), getpid(void); extern int variable;"
                               "int f(int x) { return atoi(x) + variable++ + !getpid(); }",
                               HOSTED(&host, .name = "asks.c", .arguments = ARGUMENTS("-fno-builtin")));
    assert_int_equal(call(module, "f", 2), 11);
    assert_int_equal(variable, 6);
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
}

TEST(options_choose_the_level_and_the_cpu) {
    const char *ir = "define i64 @f(i64 %x) { %y = call i64 @llvm.ctpop.i64(i64 %x)  ret i64 %y }";
    thaw_method_info plain = describe(symbol(load(ir, OPTIONS(.cpu = "x86-64", .opt_level = THAW_O0)), "f"));
    thaw_method_info newer = describe(symbol(load(ir, OPTIONS(.cpu = "x86-64-v2")), "f"));
    assert_int_equal(plain.opt_level, THAW_O0);
    assert_int_equal(newer.opt_level, THAW_O2);
    assert_true(newer.code_size < 16 && plain.code_size > 48);
    assert_true(describe(symbol(load(ir, NULL), "f")).code_size < 16);
    assert_refused(try_load(ir, OPTIONS(.cpu = "z80"), NULL), THAW_EINVAL, "no 64-bit CPU 'z80'");
}

TEST(structs_may_be_older_or_newer) {
    const char *ir = "define void @f() { ret void }";
    struct {
        thaw_load_options options;
        uint64_t later;
    } newer = {.options.size = sizeof newer};
    assert_ok(try_load(ir, &newer.options, NULL));
    newer.later = 1;
    assert_refused(try_load(ir, &newer.options, NULL), THAW_EVERSION, "does not know");
    thaw_load_options older = {.size = offsetof(thaw_load_options, flags), .name = "older", .flags = 0xbad};
    thaw_method_info info = {.size = offsetof(thaw_method_info, module), .state = 77};
    assert_ok(thaw_describe(symbol(load(ir, &older), "f"), &info));
    assert_string_equal(info.name, "f");
    assert_int_equal(info.state, 77);
    assert_refused(try_load(ir, &(thaw_load_options){0}, NULL), THAW_EINVAL, "size is not set");
}

TEST(misuse_is_refused) {
    thaw_module *module = load_adder(1, NULL);
    assert_refused(thaw_load(NULL, NULL, NULL), THAW_EINVAL, "NULL");
    assert_refused(thaw_load_bytes("\1\0\2\3", 4, NULL, NULL), THAW_EFORMAT, "not an object");
    assert_refused(try_load("", OPTIONS(.flags = 64), NULL), THAW_EINVAL, "flag");
    assert_refused(try_load("", OPTIONS(.opt_level = 9), NULL), THAW_EINVAL, "level");
    assert_refused(try_load("", OPTIONS(.arguments = ARGUMENTS("-L")), NULL), THAW_EINVAL, "needs a value");
    assert_refused(thaw_advise(triple, THAW_PIN), THAW_EINVAL, "not a method");
    assert_refused(thaw_advise(symbol(module, "f"), THAW_UNPIN), THAW_EINVAL, "not pinned");
    assert_refused(thaw_replace((char *)symbol(module, "f") + 1, triple, NULL), THAW_EINVAL, "not a method");
    assert_refused(thaw_configure("budget", "lots"), THAW_EINVAL, "lots");
    assert_refused(thaw_statistic("nothing"), THAW_EINVAL, "nothing");
    assert_null(thaw_symbol(module, "g"));
    assert_ok(thaw_unload(NULL));
}

TEST(a_failed_load_leaves_nothing) {
    static int far;
    struct host provider = {0}, failed = {.imports = {{"far", &far}}};
    thaw_module *module = load_adder(1, HOSTED(&provider, .flags = THAW_GLOBAL));
    int64_t methods = thaw_statistic("methods"), resident = thaw_statistic("resident_bytes");
    const char *sources[] = {"int f(int), missing(void); int extra(void) { return f(missing()); }",
                             "int extra(void) { return 0; } int f(int x) { return x; }",
                             ("int f(int); extern int far __attribute__((visibility(\"hidden\")));"
                              "int extra(void) { return f(far); }")};
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        assert_true(try_load(sources[i], HOSTED(&failed, .name = "bad.c", .flags = THAW_GLOBAL), NULL) < 0);
        assert_int_equal(thaw_statistic("methods"), methods);
        assert_int_equal(thaw_statistic("resident_bytes"), resident);
        assert_null(thaw_symbol(NULL, "extra"));
    }
    assert_ok(thaw_unload(module));
    collect_until_freed(&provider);
    assert_int_equal(failed.freed, 0);
}

static _Thread_local int host_variable = 7;
static thaw_module *late_module;

static int touch_after_load(int x) {
    park();
    host_variable = 20;
    return call(late_module, "f", x);
}

TEST(thread_local_data_is_shared_with_threads_that_started_before) {
    start_parked(touch_after_load, 1);
    struct host host = {.imports = {{"host_variable", &host_variable}}};
    thaw_module *owner = load("@shared = thread_local(localexec) global i32 100", OPTIONS(.flags = THAW_GLOBAL));
    late_module = load("extern _Thread_local int shared, host_variable; static _Thread_local int own = 1000;"
                       "int f(int x) { return (shared += x) + host_variable++ + own++; }",
                       HOSTED(&host, .name = "tls.c"));
    assert_int_equal(call(late_module, "f", 5), 105 + 7 + 1000);
    assert_int_equal(call(late_module, "f", 5), 110 + 8 + 1001);
    assert_int_equal(finish_parked(), 101 + 20 + 1000);
    assert_int_equal(*(int *)symbol(owner, "shared"), 110);
    assert_ok(thaw_unload(owner) || thaw_unload(late_module));
    collect_until_freed(&host);
}

static int read_own_thread(int unused) {
    (void)unused;
    park();
    host_variable = 33;
    return call(late_module, "f", 0);
}

TEST(a_static_model_is_served_for_the_host_s_variable_and_refused_for_others) {
    const char *source = "int f(int x) { __asm__(\"movq fast@gottpoff(%%rip), %q0; movl %%fs:(%q0), %0\" : \"=r\"(x));"
                         "  return x; }";
    start_parked(read_own_thread, 0);
    struct host host = {.imports = {{"fast", &host_variable}}};
    late_module = load(source, OPTIONS(.name = "static.c", .resolve = resolve_from_host, .user = &host));
    assert_int_equal(call(late_module, "f", 0), host_variable);
    assert_int_equal(finish_parked(), 33);
    thaw_module *owner = load("@fast = thread_local global i32 1", NULL);
    assert_refused(try_load(source, OPTIONS(.name = "static.c", .into = owner), NULL), THAW_EUNSUPPORTED,
                   "'fast' uses the initial-exec model");
}

TEST(modules_share_the_inline_variables_of_a_global_one) {
    const char *source = "inline int count() { static int calls; return ++calls; }"
                         "extern \"C\" __attribute__((weak)) int next(int) { return count(); }";
    thaw_module *alone = load(source, OPTIONS(.name = "alone.cpp"));
    thaw_module *global = load(source, OPTIONS(.name = "global.cpp", .flags = THAW_GLOBAL));
    thaw_module *sharing = load(source, OPTIONS(.name = "sharing.cpp"));
    assert_int_equal(call(global, "next", 0), 1);
    assert_ok(thaw_unload(global) || thaw_trim());
    assert_int_equal(call(sharing, "next", 0), 2);
    assert_int_equal(call(alone, "next", 0), 1);
}

static const char counter_ir[] = "@count = thread_local global [4096 x i32] zeroinitializer\n"
                                 "define i32 @f(i32 %x) { %a = load i32, ptr @count  %b = add i32 %a, %x\n"
                                 "  store i32 %b, ptr @count  ret i32 %b }";

TEST(a_later_module_does_not_inherit_thread_local_data) {
    for (int round = 0; round < 3; round++) {
        struct host host = {0};
        thaw_module *module = load(counter_ir, HOSTED(&host));
        assert_int_equal(call(module, "f", 9), 9);
        assert_ok(thaw_unload(module));
        collect_until_freed(&host);
    }
}

static void *touch_once(void *function) {
    return (void *)(intptr_t)((int_function *)function)(1);
}

static long resident_pages(void) {
    char text[64] = "";
    FILE *file = open_to_read("/proc/self/statm");
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtol(strchr(text, ' '), NULL, 10);
}

static void run_threads(void *function, int count) {
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        void *result = NULL;
        assert_int_equal(pthread_create(&thread, NULL, touch_once, function) || pthread_join(thread, &result), 0);
        assert_ptr_equal(result, 1);
    }
}

TEST(dead_threads_give_their_blocks_back) {
    int_function *count = symbol(load(counter_ir, NULL), "f");
    assert_int_equal(count(40), 40);
    run_threads(count, 100);
    long before = resident_pages();
    run_threads(count, 2000);
#ifdef __SANITIZE_ADDRESS__
    skip(); /* the sanitizer keeps freed memory in quarantine */
#endif
    assert_in_range(resident_pages(), 0, before + 500);
}

TEST(a_fork_child_keeps_its_own_block_of_thread_variables) {
    int_function *count = symbol(load(counter_ir, NULL), "f");
    assert_int_equal(count(40), 40);
    run_threads(count, 100);
    pid_t child = fork();
    if (!child) {
        run_threads(count, 20);
        _exit(count(2));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 42 << 8);
}

TEST(evicted_code_comes_back_without_compiling) {
    int_function *f = symbol(load_adder(1, NULL), "f");
    int64_t compiles = thaw_statistic("jit_compiles");
    assert_int_equal(f(1), 2);
    assert_ok(thaw_advise(f, THAW_EVICT) || thaw_collect());
    assert_int_equal(describe(f).state, THAW_EVICTED);
    assert_true(thaw_statistic("stored_bytes") > 0);
    assert_ok(thaw_advise(f, THAW_PREFETCH));
    assert_int_equal(describe(f).state, THAW_RESIDENT);
    assert_ok(thaw_advise(f, THAW_PIN) || thaw_advise(f, THAW_PIN) || thaw_advise(f, THAW_UNPIN) || thaw_trim());
    assert_int_equal(describe(f).state, THAW_PINNED);
    assert_ok(thaw_advise(f, THAW_UNPIN) || thaw_trim());
    assert_int_equal(describe(f).state, THAW_EVICTED);
    assert_int_equal(f(1), 2);
    assert_int_equal(describe(f).evictions, 2);
    assert_int_equal(describe(f).page_ins, 2);
    assert_int_equal(thaw_statistic("jit_compiles"), compiles);
}

static int count_mappings(void) {
    FILE *maps = open_to_read("/proc/self/maps");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, " r-xp ") || strstr(line, " r--p ");
    fclose(maps);
    return count;
}

TEST(small_modules_share_mappings_and_the_budget) {
    enum { COUNT = 200, BUDGET = 4096 };
    int_function *functions[COUNT];
    int mappings = count_mappings();
    assert_ok(thaw_set_budget(BUDGET));
    for (int i = 0; i < COUNT; i++) {
        functions[i] = symbol(load_adder(i, OPTIONS(.opt_level = THAW_O0)), "f");
        assert_int_equal(functions[i](1), i + 1);
    }
    assert_ok(thaw_collect());
    assert_in_range(thaw_statistic("resident_bytes"), 1, BUDGET * 5 / 4);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(functions[i](2), i + 2);
    assert_int_equal(count_mappings(), mappings);
    assert_ok(thaw_set_budget(0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_private_unless_asked),
        cmocka_unit_test(a_name_that_any_of_a_module_s_files_hides_is_not_global),
        cmocka_unit_test(the_host_is_asked_first),
        cmocka_unit_test(options_choose_the_level_and_the_cpu),
        cmocka_unit_test(structs_may_be_older_or_newer),
        cmocka_unit_test(misuse_is_refused),
        cmocka_unit_test(a_failed_load_leaves_nothing),
        cmocka_unit_test(evicted_code_comes_back_without_compiling),
        cmocka_unit_test(small_modules_share_mappings_and_the_budget),
        cmocka_unit_test(thread_local_data_is_shared_with_threads_that_started_before),
        cmocka_unit_test(a_static_model_is_served_for_the_host_s_variable_and_refused_for_others),
        cmocka_unit_test(modules_share_the_inline_variables_of_a_global_one),
        cmocka_unit_test(a_later_module_does_not_inherit_thread_local_data),
        cmocka_unit_test(dead_threads_give_their_blocks_back),
        cmocka_unit_test(a_fork_child_keeps_its_own_block_of_thread_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
