/* Added and declared methods, and a tool's hooks. */
#include "tests/loader/support.h"

#include <signal.h>
#include <sys/wait.h>

static int remove_hooks(void **state) {
    (void)state;
    return thaw_set_hooks(NULL);
}

TEST(added_code_shares_its_module_s_names_and_life) {
    struct host host = {0};
    thaw_module *module = load("__attribute__((visibility(\"hidden\"))) int total = 5;"
                               "__attribute__((weak)) int shared = 1;",
                               HOSTED(&host, .name = "base.c"));
    int64_t methods = thaw_statistic("methods");
    const char *source =
        "extern int total __attribute__((visibility(\"hidden\"))); __attribute__((weak)) int shared = 2;"
        "int add(int x) { return total += x * shared; }";
    assert_ptr_equal(load(source, OPTIONS(.name = "added.c", .into = module)), module);
    assert_int_equal(call(module, "add", 2), 7);
    assert_int_equal(*(int *)symbol(module, "total"), 7);
    assert_refused(try_load(source, OPTIONS(.name = "added.c", .into = module), NULL), THAW_ESYMBOL,
                   "duplicate symbol 'add'");
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
    assert_int_equal(thaw_statistic("methods"), methods);
}

static int misses;

static void *compile_on_first_call(void *module, void *method) {
    misses++;
    load("double mix_body(int a, int b, int c, int d, int e, int f, int g, double x, double y) {"
         "  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + x / y; }",
         OPTIONS(.name = "body.c", .into = module));
    assert_ok(thaw_replace(method, symbol(module, "mix_body"), NULL));
    return method;
}

TEST(a_declared_method_asks_the_host_with_its_arguments_intact) {
    thaw_module *module = load("", NULL);
    void *mix;
    assert_ok(thaw_declare(module, "mix", compile_on_first_call, module, &mix));
    assert_refused(thaw_declare(module, "mix", compile_on_first_call, module, NULL), THAW_ESYMBOL, "duplicate");
    assert_refused(thaw_advise(mix, THAW_SEAL), THAW_EINVAL, "no code");
    assert_int_equal(describe(mix).state, THAW_DECLARED);
    assert_ptr_equal(symbol(module, "mix"), mix);
    load("double mix(int, int, int, int, int, int, int, double, double);"
         "int f(int x) { return mix(x, 2, 3, 4, 5, 6, 7, 9.0, 1.5); }",
         OPTIONS(.name = "caller.c", .into = module));
    assert_int_equal(call(module, "f", 1), 146);
    assert_int_equal(call(module, "f", 2), 147);
    assert_int_equal(misses, 1);
}

static int square(int x) {
    return x * x;
}

static void *answer_with_square(void *module, void *method) {
    (void)method;
    if (module)
        assert_ok(thaw_unload(module) || thaw_trim() || describe(method).state != THAW_DECLARED);
    return square;
}

static int_function *previous;

static int add_one(int x) {
    return previous(x) + 1;
}

TEST(a_declared_method_can_be_wrapped_and_outlasts_its_miss) {
    struct host host = {0};
    thaw_module *module = load("", HOSTED(&host));
    void *wrapped, *unloading;
    assert_ok(thaw_declare(module, "wrapped", answer_with_square, NULL, &wrapped));
    assert_ok(thaw_replace(wrapped, add_one, (void **)&previous));
    assert_int_equal(((int_function *)wrapped)(5), 26);
    assert_ok(thaw_declare(module, "unloading", answer_with_square, module, &unloading));
    assert_int_equal(((int_function *)unloading)(5), 25);
    collect_until_freed(&host);
}

static void *answer_with_nothing(void *user, void *method) {
    (void)method;
    return user;
}

TEST(a_miss_with_no_answer_aborts) {
    void *method;
    assert_ok(thaw_declare(load("", NULL), "absent", answer_with_nothing, NULL, &method));
    pid_t child = fork();
    if (!child)
        _exit(((int_function *)method)(0));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static int filter_calls;

/* Sends the calls of `plain` to `probe`, which it adds to the module. */
static int redirect_to_probe(void *user, thaw_module *module, const char *ir, char **rewritten) {
    (void)user;
    filter_calls++;
    load("define i32 @probe(i32 %x) { %y = mul i32 %x, 100  ret i32 %y }", OPTIONS(.into = module));
    *rewritten = strdup(ir);
    for (char *name; (name = strstr(*rewritten, "@plain"));)
        memcpy(name, "@probe", strlen("@probe")); /* NOLINT(bugprone-not-null-terminated-result) */
    return 0;
}

static int refuse_ir(void *user, thaw_module *module, const char *ir, char **rewritten) {
    (void)user, (void)module, (void)ir, (void)rewritten;
    return THAW_EUNSUPPORTED;
}

TEST(a_filter_rewrites_ir_as_text_and_adds_methods) {
    assert_ok(thaw_set_hooks(&(thaw_hooks){.size = sizeof(thaw_hooks), .filter = redirect_to_probe}));
    assert_int_equal(
        call(load("int plain(int); int f(int x) { return plain(x) + 1; }", OPTIONS(.name = "source.c")), "f", 2), 201);
    assert_int_equal(
        call(load("declare i32 @plain(i32)\ndefine i32 @f(i32 %x) { %y = call i32 @plain(i32 %x)  ret i32 %y }", NULL),
             "f", 3),
        300);
    assert_int_equal(filter_calls, 2);
    assert_refused(thaw_load_bytes("BC\xc0\xde junk", 9, OPTIONS(.name = "cut.bc"), NULL), THAW_ECOMPILE, "cut.bc");
    assert_ok(thaw_set_hooks(&(thaw_hooks){.size = sizeof(thaw_hooks), .filter = refuse_ir}));
    assert_refused(try_load("", OPTIONS(.name = "unwanted"), NULL), THAW_EUNSUPPORTED, "unwanted: the host's filter");
}

static int is_named_traced(void *user, const thaw_method_info *info) {
    (void)user;
    return !strcmp(info->name, "traced");
}

static void *look_for_traced(void *unused) {
    (void)unused;
    return (void *)(intptr_t)(thaw_symbol(NULL, "traced") || thaw_each_method(NULL, is_named_traced, NULL));
}

static bool other_threads_find_traced(void) {
    pthread_t thread;
    void *found = NULL;
    assert_int_equal(pthread_create(&thread, NULL, look_for_traced, NULL) || pthread_join(thread, &found), 0);
    return found;
}

static int wrap_traced(void *refusal, thaw_module *module) {
    assert_int_equal(*(int *)symbol(module, "at_start"), 0);
    load("int (*inner)(int); int tracer(int x) { return inner(x) + 1000; }",
         OPTIONS(.name = "tracer.c", .into = module));
    assert_ok(thaw_replace(symbol(module, "traced"), symbol(module, "tracer"), symbol(module, "inner")));
    assert_false(other_threads_find_traced());
    return (int)(intptr_t)refusal;
}

static const char traced_source[] =
    REPLACEABLE "int traced(int x) { return x + 1; } int at_start;"
                "__attribute__((constructor)) static void start(void) { at_start = traced(1); }";

TEST(the_load_hook_finishes_before_anything_runs_or_is_found) {
    struct host host = {0};
    assert_ok(thaw_set_hooks(&(thaw_hooks){.size = sizeof(thaw_hooks), .loaded = wrap_traced}));
    thaw_module *module = load(traced_source, HOSTED(&host, .name = "traced.c", .flags = THAW_GLOBAL));
    assert_int_equal(*(int *)symbol(module, "at_start"), 1002);
    assert_true(other_threads_find_traced());
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
}

TEST(the_load_hook_can_refuse) {
    int64_t methods = thaw_statistic("methods");
    assert_ok(
        thaw_set_hooks(&(thaw_hooks){.size = sizeof(thaw_hooks), .loaded = wrap_traced, .user = (void *)THAW_ELIMIT}));
    assert_refused(try_load(traced_source, OPTIONS(.name = "traced.c", .flags = THAW_GLOBAL), NULL), THAW_ELIMIT,
                   "load hook");
    assert_false(other_threads_find_traced());
    for (int attempt = 0; attempt < 5000 && thaw_statistic("methods") != methods; attempt++)
        assert_ok(thaw_collect() || usleep(1000));
    assert_int_equal(thaw_statistic("methods"), methods);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(added_code_shares_its_module_s_names_and_life),
        cmocka_unit_test(a_declared_method_asks_the_host_with_its_arguments_intact),
        cmocka_unit_test(a_declared_method_can_be_wrapped_and_outlasts_its_miss),
        cmocka_unit_test(a_miss_with_no_answer_aborts),
        cmocka_unit_test_teardown(a_filter_rewrites_ir_as_text_and_adds_methods, remove_hooks),
        cmocka_unit_test_teardown(the_load_hook_finishes_before_anything_runs_or_is_found, remove_hooks),
        cmocka_unit_test_teardown(the_load_hook_can_refuse, remove_hooks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
