/* Replacing, wrapping and sealing methods, their records, and finding them from a PC. */
#include "tests/loader/support.h"

#include <signal.h>

static int negate(int x) {
    return -x;
}

TEST(pointers_and_callers_reach_the_new_version) {
    thaw_module *module = load(REPLACEABLE "int f(int x) { return 1; } int (*delegate)(int) = f;"
                                           "int direct(int x) { return f(x) * 10; }",
                               OPTIONS(.name = "old.c"));
    int_function *f = symbol(module, "f"), **delegate = symbol(module, "delegate");
    struct host new = {0};
    thaw_module *version = load_adder(2, HOSTED(&new));
    assert_ok(thaw_replace(f, symbol(version, "f"), NULL) || thaw_unload(version));
    assert_kept(&new);
    assert_int_equal(f(5) + (*delegate)(5) + call(module, "direct", 5), 7 + 7 + 70);
    assert_ok(thaw_replace(f, negate, NULL));
    assert_int_equal(call(module, "direct", 5), -50);
    assert_int_equal(describe(f).state, THAW_NATIVE);
    collect_until_freed(&new);
    assert_ok(thaw_replace(f, NULL, NULL));
    assert_int_equal(call(module, "direct", 5), 10);
}

TEST(a_circle_of_replacements_is_refused) {
    void *a = symbol(load_adder(1, NULL), "f"), *b = symbol(load_adder(2, NULL), "f"),
         *c = symbol(load_adder(3, NULL), "f");
    assert_ok(thaw_replace(a, b, NULL) || thaw_replace(b, c, NULL));
    assert_refused(thaw_replace(c, a, NULL), THAW_EINVAL, "circle");
    assert_int_equal(((int_function *)a)(0), 3);
}

static void *return_address;

static __attribute__((noinline)) void park_and_tell(void) {
    return_address = __builtin_return_address(0);
    park();
}

static thaw_location location;
static volatile int location_status;

static void locate(int signal) {
    (void)signal;
    location = (thaw_location){.size = sizeof location};
    location_status = thaw_find_pc(return_address, &location); /* NOLINT(bugprone-signal-handler): it is signal-safe */
}

TEST(a_call_under_way_finishes_in_the_old_body_which_then_goes) {
    struct host host = {.imports = {{"park", park_and_tell}}};
    thaw_module *module =
        load("void park(void); int f(int x) { park(); return x + 1; }", HOSTED(&host, .name = "old.c"));
    int_function *f = symbol(module, "f");
    uint64_t size = describe(f).code_size;
    start_parked(f, 10);
    assert_ok(thaw_replace(f, negate, NULL) || thaw_trim());
    assert_int_equal(f(10), -10);

    signal(SIGUSR1, locate);
    raise(SIGUSR1);
    assert_int_equal(location_status, 0);
    assert_ptr_equal(location.method, f);
    assert_ptr_equal(location.user, &host);
    assert_string_equal(location.name, "f");
    assert_in_range(location.offset, 6, size - 1);
    assert_int_equal(describe(f).evictions, 0);

    assert_int_equal(finish_parked(), 11);
    return_address = NULL; /* it could be a parked fiber's */
    for (int attempt = 0; attempt < 5000 && !describe(f).evictions; attempt++)
        assert_ok(thaw_collect() || usleep(1000));
    assert_int_equal(describe(f).evictions, 1);
    assert_int_equal(thaw_find_pc(negate, &location), THAW_EINVAL);
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
}

TEST(inlining_is_refused_by_name_until_the_callers_are_replaced) {
    thaw_module *module = load("int small(int x) { return x + 1; } int caller(int x) { return small(x) * 2; }"
                               "__attribute__((noinline)) int constant(int x) { return 7; }"
                               "int folder(int x) { return constant(x) + x; }",
                               OPTIONS(.name = "inlined.c"));
    void *small = symbol(module, "small"), *caller = symbol(module, "caller"), *previous;
    assert_refused(thaw_replace(small, negate, NULL), THAW_EFIXED, "'small' was inlined or folded into 'caller'");
    assert_refused(thaw_replace(symbol(module, "constant"), negate, NULL), THAW_EFIXED, "into 'folder'");
    assert_ok(thaw_replace(caller, negate, &previous));
    assert_refused(thaw_replace(small, negate, NULL), THAW_EFIXED, "'caller'");

    load("int small(int); int caller2(int x) { return small(x) * 2; }", OPTIONS(.name = "more.c", .into = module));
    assert_ok(thaw_replace(caller, NULL, NULL) || thaw_replace(caller, symbol(module, "caller2"), NULL));
    assert_ok(thaw_replace(small, negate, NULL));
    assert_int_equal(call(module, "caller", 4), -8);
    assert_refused(thaw_replace(caller, NULL, NULL), THAW_EFIXED, "inlined copy of 'small'");
    assert_ok(thaw_replace(small, NULL, NULL) || thaw_replace(caller, NULL, NULL));
    assert_int_equal(call(module, "caller", 4), 10);
}

static void *wrap(void *method, int factor, struct host *host) {
    char source[128];
    snprintf(source, sizeof source, "int (*previous)(int); int f(int x) { return previous(x) * %d; }", factor);
    thaw_module *module = load(source, HOSTED(host, .name = "wrapper.c"));
    void **previous = symbol(module, "previous");
    assert_ok(thaw_replace(method, symbol(module, "f"), previous) || thaw_unload(module));
    return *previous;
}

TEST(wrappers_call_the_previous_version) {
    struct host base = {0}, inner = {0}, outer = {0};
    thaw_module *module = load_adder(1, HOSTED(&base));
    int_function *f = symbol(module, "f");
    void *original = wrap(f, 10, &inner), *wrapped_once = wrap(f, 7, &outer);
    assert_kept(&inner);
    assert_int_equal(f(2), 210);
    assert_ok(thaw_replace(f, wrapped_once, NULL));
    collect_until_freed(&outer);
    assert_int_equal(f(2), 30);
    assert_ok(thaw_replace(f, original, NULL));
    assert_null(describe(f).replacement);
    collect_until_freed(&inner);
    assert_int_equal(f(2), 3);

    struct host last = {0};
    wrap(f, 2, &last);
    assert_ok(thaw_unload(module));
    collect_until_freed(&base);
    assert_int_equal(last.freed, 1);
}

TEST(one_record_and_its_pin_last_across_versions) {
    thaw_module *module = load_adder(1, OPTIONS(.name = "versions", .opt_level = THAW_O0));
    int_function *f = symbol(module, "f"), *faster = symbol(load_adder(1000, OPTIONS(.opt_level = THAW_O3)), "f");
    assert_ok(f(0) != 1 || thaw_trim() || f(0) != 1 || thaw_trim());
    assert_ok(faster(0) != 1000 || thaw_trim());
    assert_ok(thaw_replace(f, faster, NULL) || f(0) != 1000 || thaw_trim());
    thaw_method_info info = describe(f);
    assert_string_equal(info.name, "f");
    assert_string_equal(info.module_name, "versions");
    assert_ptr_equal(info.module, module);
    assert_ptr_equal(info.replacement, faster);
    assert_ptr_equal(describe(faster).replaces, f);
    assert_true(info.state == THAW_EVICTED && info.opt_level == THAW_O3 &&
                info.code_size == describe(faster).code_size);
    assert_true(info.replacements == 1 && info.evictions == 3 && info.page_ins == 2);

    assert_ok(thaw_advise(f, THAW_PIN));
    assert_int_equal(describe(faster).state, THAW_PINNED);
    assert_ok(thaw_replace(f, NULL, NULL) || thaw_trim());
    assert_int_equal(describe(faster).state, THAW_EVICTED);
    info = describe(f);
    assert_true(info.state == THAW_PINNED && info.opt_level == THAW_O0 && info.evictions == 3 && info.page_ins == 4);
}

static int list_name(void *names, const thaw_method_info *info) {
    sprintf((char *)names + strlen(names), "%s%s ", info->name, info->state == THAW_PINNED ? "!" : "");
    return 0;
}

static int stop_at_name(void *name, const thaw_method_info *info) {
    return strcmp(info->name, name) ? 0 : 5;
}

TEST(methods_are_listed_static_and_pinned_ones_too) {
    thaw_module *module = load("static __attribute__((noinline)) int hidden(int x) { return x * x; }"
                               "__attribute__((section(\"own\"))) int fixed(int x) { return hidden(x) + 1; }",
                               OPTIONS(.name = "listed.c"));
    char names[64] = "";
    assert_ok(thaw_each_method(module, list_name, names));
    assert_string_equal(names, "hidden fixed! ");
    assert_int_equal(thaw_each_method(NULL, stop_at_name, "hidden"), 5);
    char *fixed = symbol(module, "fixed");
    assert_refused(thaw_replace(fixed, negate, NULL), THAW_EFIXED, "section of its own");
    location = (thaw_location){.size = sizeof location};
    assert_ok(thaw_find_pc(fixed + 2, &location));
    assert_true(location.method == fixed && location.offset == 2);
    assert_ok(thaw_unload(module));
    assert_int_equal(thaw_each_method(NULL, stop_at_name, "hidden"), 0);
}

/* The caller's first instruction is its tail call. */
static const uint8_t *code_of_caller(void *callee, struct host *host, thaw_module **module) {
    *host = (struct host){.imports = {{"callee", callee}}};
    *module =
        load("declare i32 @callee(i32)\ndefine i32 @f(i32 %x) { %y = musttail call i32 @callee(i32 %x)  ret i32 %y }",
             HOSTED(host));
    const uint8_t *stub = symbol(*module, "f");
    assert_ok(thaw_advise((void *)stub, THAW_PIN));
    int32_t displacement;
    memcpy(&displacement, stub + 2, sizeof displacement);
    const void *target = stub + 6 + displacement;
    return *(const uint8_t *const *)target;
}

TEST(code_loaded_after_a_seal_calls_directly) {
    struct host sealed = {0}, early, late;
    thaw_module *module = load_adder(1, HOSTED(&sealed)), *version = load_adder(2, NULL), *before, *after;
    void *f = symbol(module, "f"), *final = symbol(version, "f");
    assert_memory_equal(code_of_caller(f, &early, &before), "\xff\x25", 2);
    assert_ok(thaw_replace(f, final, NULL) || thaw_advise(f, THAW_SEAL));
    assert_memory_equal(code_of_caller(f, &late, &after), "\x67\xe9", 2);
    assert_ok(thaw_advise(symbol(after, "f"), THAW_UNPIN) || thaw_trim());
    assert_int_equal(call(before, "f", 1) + call(after, "f", 1), 6);
    assert_int_equal(describe(f).state, THAW_SEALED);
    assert_refused(thaw_replace(f, NULL, NULL), THAW_EFIXED, "sealed");
    assert_refused(thaw_replace(final, negate, NULL), THAW_EFIXED, "sealed");
    assert_ok(thaw_unload(module) || thaw_unload(version) || thaw_unload(before) || thaw_unload(after));
    collect_until_freed(&sealed);
}

TEST(a_sealed_version_stays_when_the_method_that_it_stood_in_for_goes) {
    struct host first = {0}, caller;
    thaw_module *module = load_adder(1, HOSTED(&first)), *calling;
    void *final = symbol(load_adder(2, NULL), "f");
    assert_ok(thaw_replace(symbol(module, "f"), final, NULL) || thaw_advise(symbol(module, "f"), THAW_SEAL));
    assert_memory_equal(code_of_caller(final, &caller, &calling), "\x67\xe9", 2);
    assert_ok(thaw_unload(module));
    collect_until_freed(&first);
    assert_ok(thaw_trim());
    assert_int_equal(describe(final).evictions, 0);
    assert_int_equal(call(calling, "f", 1), 3);
}

static atomic_bool is_done;
static atomic_long wrong_answers;

static void *keep_calling(void *function) {
    while (!is_done) {
        int answer = ((int_function *)function)(0);
        wrong_answers += answer < 1 || answer > 3;
    }
    return NULL;
}

TEST(busy_threads_see_only_whole_versions_which_are_freed) {
    enum { THREADS = 4, VERSIONS = 150 };
    static struct host versions;
    void *f = symbol(load_adder(1, NULL), "f");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_calling, f), 0);
    for (int i = 0; i < VERSIONS; i++) {
        thaw_module *version = load_adder(2 + i % 2, HOSTED(&versions, .opt_level = THAW_O0));
        for (int j = 0; j < 100; j++)
            assert_ok(thaw_replace(f, j % 2 ? symbol(version, "f") : NULL, NULL));
        assert_ok(thaw_unload(version));
    }
    for (int attempt = 0; attempt < 5000 && versions.freed < VERSIONS - 1; attempt++)
        assert_ok(thaw_collect() || usleep(1000));
    is_done = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong_answers, 0);
    assert_int_equal(versions.freed, VERSIONS - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pointers_and_callers_reach_the_new_version),
        cmocka_unit_test(a_circle_of_replacements_is_refused),
        cmocka_unit_test(inlining_is_refused_by_name_until_the_callers_are_replaced),
        cmocka_unit_test(wrappers_call_the_previous_version),
        cmocka_unit_test(one_record_and_its_pin_last_across_versions),
        cmocka_unit_test(methods_are_listed_static_and_pinned_ones_too),
        cmocka_unit_test(code_loaded_after_a_seal_calls_directly),
        cmocka_unit_test(a_sealed_version_stays_when_the_method_that_it_stood_in_for_goes),
        cmocka_unit_test(a_call_under_way_finishes_in_the_old_body_which_then_goes),
        cmocka_unit_test(busy_threads_see_only_whole_versions_which_are_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
