/* Unloading: what keeps a module, and that it goes once nothing does. */
#include "tests/loader/support.h"

#include <sys/wait.h>
#include <ucontext.h>

static char notes[64];

static void note(int letter) {
    notes[strlen(notes)] = (char)letter;
}

static int clear_notes(void **state) {
    (void)state;
    memset(notes, 0, sizeof notes);
    return 0;
}

static const char parking_source[] = "void park(void); static int data = 40; static const char text[] = \"abc\";"
                                     "__attribute__((noinline)) int later(int x) { return data++ + text[x] - 'a'; }"
                                     "int f(int x) { park(); return later(x) + 1; }";

TEST(an_idle_module_goes_at_once) {
    struct host host = {0};
    int64_t methods = thaw_statistic("methods");
    thaw_module *module = load_adder(1, HOSTED(&host));
    assert_int_equal(call(module, "f", 1), 2);
    assert_ok(thaw_unload(module));
    assert_int_equal(host.freed, 1);
    assert_int_equal(thaw_statistic("methods"), methods);
}

TEST(a_parked_call_finishes_after_its_module_is_unloaded) {
    struct host host = {.imports = {{"park", park}}};
    thaw_module *module = load(parking_source, HOSTED(&host, .name = "parking.c"));
    start_parked(symbol(module, "f"), 1);
    assert_ok(thaw_unload(module));
    assert_refused(thaw_unload(module), THAW_EINVAL, "already");
    for (int i = 0; i < 20; i++) {
        assert_kept(&host);
        assert_int_equal(call(load_adder(i, NULL), "f", 1), i + 1);
    }
    assert_int_equal(finish_parked(), 42);
    collect_until_freed(&host);
}

static thaw_module *leaving;

static void unload_caller(void) {
    assert_ok(thaw_unload(leaving) || thaw_trim());
}

TEST(a_module_may_be_unloaded_from_inside) {
    struct host host = {.imports = {{"park", unload_caller}}};
    leaving = load(parking_source, HOSTED(&host, .name = "parking.c"));
    assert_int_equal(call(leaving, "f", 1), 42);
    assert_int_equal(host.freed, 0);
    collect_until_freed(&host);
}

static int read_after_parking(const char *text) {
    park();
    return text[1];
}

TEST(a_tail_call_of_the_host_keeps_the_data_that_it_passes) {
    struct host host = {.imports = {{"read", read_after_parking}}};
    thaw_module *module = load("int read(const char *); int f(int x) { return read(\"abc\"); }",
                               HOSTED(&host, .name = "tail.c", .arguments = ARGUMENTS("-fno-builtin")));
    start_parked(symbol(module, "f"), 0);
    assert_ok(thaw_unload(module));
    assert_kept(&host);
    assert_int_equal(finish_parked(), 'b');
    collect_until_freed(&host);
}

static const char *lent;

/* The pointer is on no stack while the call is parked. */
static int read_lent_after_parking(const char *text) {
    __atomic_store_n(&lent, text, __ATOMIC_SEQ_CST);
    park();
    return __atomic_load_n(&lent, __ATOMIC_SEQ_CST)[1];
}

static int (*lender)(int (*use)(const char *));

static int borrow(int unused) {
    (void)unused;
    return lender(read_lent_after_parking);
}

TEST(a_tail_call_of_a_callback_keeps_the_data_that_it_passes) {
    struct host host = {0};
    thaw_module *module = load("int f(int (*use)(const char *)) { return use(\"abc\"); }",
                               HOSTED(&host, .name = "callback.c", .opt_level = THAW_O2));
    lender = symbol(module, "f");
    start_parked(borrow, 0);
    assert_ok(thaw_unload(module));
    assert_kept(&host);
    assert_int_equal(finish_parked(), 'b');
    collect_until_freed(&host);
}

TEST(a_chain_of_tail_calls_that_pass_data_takes_no_stack) {
    thaw_module *module = load("static int left, one(int *), two(int *, int);"
                               "int (*volatile to_one)(int *) = one, (*volatile to_two)(int *, int) = two;"
                               "static int one(int *count) { return *count ? to_two(&left, 1) : 7; }"
                               "static int two(int *count, int step) { *count -= step; return to_one(&left); }"
                               "int f(int x) { left = x; return to_one(&left); }",
                               OPTIONS(.name = "chain.c", .opt_level = THAW_O2));
    assert_int_equal(call(module, "f", 5000000), 7);
    assert_ok(thaw_unload(module));
}

static int_function *own_code;

/* The thread goes on by tail calls, so its only frame in the module is that of the function which this adds. */
static int unload_and_wrap(int x) {
    void *f = symbol(leaving, "inner");
    return thaw_unload(leaving) || thaw_replace(f, abs, (void **)&own_code) ? -1 : x;
}

static int call_own_code(int x) {
    return own_code(x);
}

TEST(code_that_joins_an_unloaded_module_keeps_it) {
    struct host host = {.imports = {{"park", park}, {"wrap", unload_and_wrap}, {"next", call_own_code}}};
    leaving = load("void park(void); int wrap(int), next(int);"
                   "int inner(int x) { park(); return x + 1; } int f(int x) { return next(wrap(x)); }",
                   HOSTED(&host, .name = "joining.c"));
    start_parked(symbol(leaving, "f"), 41);
    assert_kept(&host);
    assert_int_equal(finish_parked(), 42);
    collect_until_freed(&host);
}

TEST(any_imported_address_keeps_its_module) {
    const char *names[] = {"function", "variable", "constant", "pinned", "chosen"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct host provider = {0};
        thaw_module *module = load("int variable = 1; const int constant = 2; int function(void) { return 3; }"
                                   "__attribute__((section(\"own\"))) int pinned(void) { return 4; }"
                                   "void *choose(void) { return function; }"
                                   "int chosen(void) __attribute__((ifunc(\"choose\")));",
                                   HOSTED(&provider, .name = "provider.c"));
        /* Not on the stack, where the address of pinned code would look like a call under way. */
        static struct host user;
        user = (struct host){.imports = {{"thing", symbol(module, names[i])}}};
        thaw_module *importer = load("@thing = external global i8\n@pointer = global ptr @thing", HOSTED(&user));
        assert_ok(thaw_unload(module));
        assert_kept(&provider);
        assert_ok(thaw_unload(importer));
        collect_until_freed(&provider);
        assert_int_equal(user.freed, 1);
    }
}

/* The thread leaves the new version for the old module, so neither is idle although each is at some time empty. */
TEST(modules_that_keep_each_other_go_together) {
    struct host old = {.imports = {{"park", park}}};
    thaw_module *module = load(parking_source, HOSTED(&old, .name = "parking.c"));
    struct host new = {.imports = {{"park", park}, {"later", symbol(module, "later")}}};
    thaw_module *version = load("void park(void); int later(int); int f(int x) { park(); return later(x); }",
                                HOSTED(&new, .name = "version.c"));
    assert_ok(thaw_replace(symbol(module, "f"), symbol(version, "f"), NULL));
    start_parked(symbol(module, "f"), 2);
    assert_ok(thaw_unload(version) || thaw_unload(module));
    assert_kept(&old);
    assert_kept(&new);
    assert_int_equal(finish_parked(), 42);
    collect_until_freed(&old);
    assert_int_equal(new.freed, 1);
}

TEST(exit_handlers_run_at_unload_and_never_after) {
    struct host host = {.imports = {{"note", note}}};
    thaw_module *module = load("#include <pthread.h>\n#include <stdlib.h>\nvoid note(int);"
                               "static void handler(void) { note('x'); } static void never(void) { abort(); }"
                               "__attribute__((constructor)) static void start(void) { note('c'); atexit(handler);"
                               "  at_quick_exit(never); pthread_atfork(never, never, never); }"
                               "__attribute__((destructor(200))) static void last(void) { note('l'); }"
                               "__attribute__((destructor)) static void first(void) { note('d'); }",
                               HOSTED(&host, .name = "handlers.c"));
    assert_string_equal(notes, "c");
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
    assert_string_equal(notes, "cdxl");
    pid_t child = fork();
    if (!child)
        quick_exit(0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_handler_that_the_last_destructor_registers_runs_before_its_code_goes) {
    struct host host = {.imports = {{"note", note}}};
    thaw_module *module = load("extern \"C\" void note(int); struct Late { ~Late() { note('l'); } };"
                               "__attribute__((destructor(200))) static void last() { static Late late; note('d'); }",
                               HOSTED(&host, .name = "late.cpp", .arguments = ARGUMENTS("-lstdc++")));
    assert_ok(thaw_unload(module));
    collect_until_freed(&host);
    assert_string_equal(notes, "dl");
}

static int_function *touch;

static int touch_and_park(int x) {
    int result = touch(x);
    park();
    return result;
}

static const char thread_exit_source[] = "extern \"C\" void note(int), park();"
                                         "struct Local { int letter; ~Local() { note(letter); } };"
                                         "static Local lasting{'s'};"
                                         "extern \"C\" int f(int parks) { if (parks) park();"
                                         "  thread_local Local local{'t'}; return local.letter; }";

TEST(a_pending_thread_exit_handler_keeps_its_module) {
    struct host host = {.imports = {{"note", note}, {"park", park}}};
    thaw_module *module =
        load(thread_exit_source, HOSTED(&host, .name = "local.cpp", .arguments = ARGUMENTS("-lstdc++")));
    touch = symbol(module, "f");
    start_parked(touch_and_park, 0);
    assert_ok(thaw_unload(module));
    assert_kept(&host);
    assert_string_equal(notes, "");
    assert_int_equal(finish_parked(), 't');
    collect_until_freed(&host);
    assert_string_equal(notes, "ts");
}

TEST(so_does_one_that_is_registered_after_the_unload) {
    struct host host = {.imports = {{"note", note}, {"park", park}}};
    thaw_module *module =
        load(thread_exit_source, HOSTED(&host, .name = "local.cpp", .arguments = ARGUMENTS("-lstdc++")));
    touch = symbol(module, "f");
    start_parked(touch_and_park, 1);
    assert_ok(thaw_unload(module));
    sem_post(&parked.released);
    sem_wait(&parked.arrived);
    assert_kept(&host);
    assert_int_equal(finish_parked(), 't');
    collect_until_freed(&host);
    assert_string_equal(notes, "ts");
}

TEST(a_key_keeps_its_destructor_until_it_is_deleted) {
    struct host host = {.imports = {{"note", note}}};
    thaw_module *module =
        load("#include <pthread.h>\nvoid note(int); static pthread_key_t key;"
             "static void leave(void *unused) { note('k'); pthread_key_delete(key); }"
             "int f(int x) { return pthread_key_create(&key, leave) || pthread_setspecific(key, &key); }",
             HOSTED(&host, .name = "key.c"));
    touch = symbol(module, "f");
    start_parked(touch_and_park, 0);
    assert_ok(thaw_unload(module));
    assert_kept(&host);
    assert_int_equal(finish_parked(), 0);
    collect_until_freed(&host);
    assert_string_equal(notes, "k");
}

static ucontext_t scheduler, fiber;

static void yield(void) {
    swapcontext(&fiber, &scheduler);
}

static void run_fiber(void) {
    note(touch(1));
}

/* Only thread stacks are scanned here, so the fiber's frame is seen only because its stack is registered. */
TEST(a_registered_fiber_keeps_the_code_that_it_is_in) {
    enum { STACK_SIZE = 256 << 10 };
    struct host host = {.imports = {{"park", yield}}};
    thaw_module *module = load(parking_source, HOSTED(&host, .name = "parking.c"));
    touch = symbol(module, "f");
    char *stack = malloc(STACK_SIZE);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, run_fiber, 0);
    assert_ok(thaw_set_stack(stack, STACK_SIZE));
    swapcontext(&scheduler, &fiber);
    assert_ok(thaw_unload(module));
    assert_kept(&host);
    swapcontext(&scheduler, &fiber);
    assert_int_equal(notes[0], 42);
    assert_ok(thaw_set_stack(stack, 0));
    free(stack);
    collect_until_freed(&host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_module_goes_at_once),
        cmocka_unit_test(a_module_may_be_unloaded_from_inside),
        cmocka_unit_test(any_imported_address_keeps_its_module),
        cmocka_unit_test_setup(exit_handlers_run_at_unload_and_never_after, clear_notes),
        cmocka_unit_test_setup(a_handler_that_the_last_destructor_registers_runs_before_its_code_goes, clear_notes),
        cmocka_unit_test_setup(a_registered_fiber_keeps_the_code_that_it_is_in, clear_notes),
        cmocka_unit_test(a_parked_call_finishes_after_its_module_is_unloaded),
        cmocka_unit_test(a_tail_call_of_the_host_keeps_the_data_that_it_passes),
        cmocka_unit_test(a_tail_call_of_a_callback_keeps_the_data_that_it_passes),
        cmocka_unit_test(a_chain_of_tail_calls_that_pass_data_takes_no_stack),
        cmocka_unit_test(code_that_joins_an_unloaded_module_keeps_it),
        cmocka_unit_test(modules_that_keep_each_other_go_together),
        cmocka_unit_test_setup(a_pending_thread_exit_handler_keeps_its_module, clear_notes),
        cmocka_unit_test_setup(so_does_one_that_is_registered_after_the_unload, clear_notes),
        cmocka_unit_test_setup(a_key_keeps_its_destructor_until_it_is_deleted, clear_notes),
    };
    return thaw_configure("stacks", "threads") || cmocka_run_group_tests(tests, NULL, NULL);
}
