/*
 * The helper cannot hurt its host. It is started through a script that records its pid. A source file that includes a
 * FIFO stays in mid-compile for as long as a test likes.
 */
#include "tests/loader/support.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PATIENCE_MS = 120 * 1000 };

static char folder[] = "/tmp/thaw-test-XXXXXX";

static int enter_folder(void) {
    FILE *script = mkdtemp(folder) && !chdir(folder) ? fopen("helper", "w") : NULL;
    if (!script)
        return -1;
    fputs("#!/bin/sh\necho $$ > pid\nexec '" HELPER "' \"$@\"\n", script);
    return fclose(script) || chmod("helper", 0700) || setenv("THAW_HELPER", "./helper", 1);
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_folder(void) {
    return nftw(folder, remove_file, 1, FTW_DEPTH | FTW_PHYS);
}

/* The `index`th number in the file. */
static long read_number(const char *path, int index) {
    char text[128] = "", *at = text;
    FILE *file = open_to_read(path);
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    while (index--)
        strtol(at, &at, 10);
    return strtol(at, NULL, 10);
}

static pid_t newest_helper(void) {
    return (pid_t)read_number("pid", 0);
}

static void wait_for_end(pid_t pid) {
    int process = pidfd_open(pid, 0);
    assert_true(process < 0 ? errno == ESRCH : poll(&(struct pollfd){process, POLLIN, 0}, 1, PATIENCE_MS) == 1);
    close(process);
}

static void assert_compiles(void) {
    thaw_module *module = load_adder(5, OPTIONS(.opt_level = THAW_O0));
    assert_int_equal(call(module, "f", 1), 6);
    assert_ok(thaw_unload(module));
}

/* ---- A compile that waits for its source ---- */

struct compile {
    pthread_t thread;
    char fifo[32], error[256];
    int writer, status, cancel;
    thaw_module *module;
};

static void *run_compile(void *argument) {
    struct compile *compile = argument;
    char source[64];
    snprintf(source, sizeof source, "#include \"%s\"\n", compile->fifo);
    if ((compile->status =
             try_load(source, OPTIONS(.name = "waiting.c", .cancel = &compile->cancel), &compile->module)))
        snprintf(compile->error, sizeof compile->error, "%s", thaw_error());
    return NULL;
}

/* Returns once the compiler is reading. */
static void begin(struct compile *compile) {
    static int count;
    compile->cancel = 0;
    snprintf(compile->fifo, sizeof compile->fifo, "fifo%d-%d", getpid(), count++);
    assert_int_equal(mkfifo(compile->fifo, 0600) || pthread_create(&compile->thread, NULL, run_compile, compile), 0);
    compile->writer = open(compile->fifo, O_WRONLY | O_CLOEXEC);
    assert_true(compile->writer >= 0);
}

static void finish(struct compile *compile, int answer) {
    dprintf(compile->writer, "int f(int x) { return %d; }\n", answer);
    close(compile->writer);
    pthread_join(compile->thread, NULL);
    assert_string_equal(compile->status ? compile->error : "", "");
    assert_int_equal(call(compile->module, "f", 0), answer);
}

/* ---- Failures ---- */

TEST(bad_input_fails_one_compile) {
    assert_refused(try_load("define i32 @f() { ret }", OPTIONS(.name = "syntax"), NULL), THAW_ECOMPILE, "syntax:1:");
    assert_refused(try_load("define i32 @f() { %x = add i32 %x, 1  ret i32 %x }", NULL, NULL), THAW_ECOMPILE,
                   "not valid");
    assert_refused(try_load("module asm \"nonsense\"", NULL, NULL), THAW_ECOMPILE, "nonsense");
    assert_refused(try_load("int f(void) { return x; }", OPTIONS(.name = "bad.c"), NULL), THAW_ECOMPILE,
                   "undeclared identifier 'x'");
    assert_compiles();
}

TEST(a_fatal_error_in_llvm_fails_one_compile) {
    const char *ir = "define i32 @f(i32 %x) { %y = call i32 @llvm.x86.sse42.crc32.32.32(i32 %x, i32 1)  ret i32 %y }";
    assert_refused(try_load(ir, OPTIONS(.name = "crc", .cpu = "x86-64"), NULL), THAW_ECOMPILE,
                   "crc: LLVM cannot compile it");
    assert_compiles();
}

TEST(a_helper_that_is_killed_or_crashes_fails_its_own_compile_only) {
    const int signals[] = {SIGKILL, SIGILL};
    assert_int_equal(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct compile bystander, victim;
        begin(&bystander);
        begin(&victim);
        assert_int_equal(kill(newest_helper(), signals[i]), 0);
        pthread_join(victim.thread, NULL);
        close(victim.writer);
        assert_int_equal(victim.status, THAW_EHELPER);
        assert_non_null(strstr(victim.error, "waiting.c: the JIT helper crashed or was killed"));
        finish(&bystander, 7);
        assert_compiles();
    }
}

TEST(a_helper_that_hangs_is_stopped) {
    assert_compiles();
    assert_int_equal(mkfifo("never", 0600), 0);
    assert_refused(try_load("#include \"never\"", OPTIONS(.name = "hangs.c", .timeout_ms = 300), NULL), THAW_EHELPER,
                   "hangs.c: the JIT helper did not finish in 300 ms");
    assert_compiles();
    pid_t helper = newest_helper();
    assert_int_equal(kill(helper, SIGSTOP), 0);
    assert_refused(try_load("", OPTIONS(.timeout_ms = 50), NULL), THAW_EHELPER, "did not finish");
    wait_for_end(helper);
    assert_compiles();
}

TEST(a_helper_that_died_while_idle_fails_nothing) {
    assert_compiles();
    assert_int_equal(kill(newest_helper(), SIGKILL), 0);
    wait_for_end(newest_helper());
    assert_compiles();
}

/* ---- Resources ---- */

static long private_mebibytes(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    return (read_number(path, 1) - read_number(path, 2)) * getpagesize() >> 20;
}

TEST(a_large_compile_leaves_no_large_helper) {
    enum { SIZE = 40 << 20 };
    assert_compiles();
    long before = private_mebibytes(newest_helper());
    char *ir = malloc(SIZE + 64), *at = ir + sprintf(ir, "@text = constant [%d x i8] c\"", SIZE);
    memcpy((char *)memset(at, 'x', SIZE) + SIZE, "\"", 2);
    thaw_module *module = load(ir, OPTIONS(.opt_level = THAW_O0));
    free(ir);
    assert_int_equal(((const char *)symbol(module, "text"))[SIZE - 1], 'x');
    assert_ok(thaw_unload(module));
    assert_compiles();
    assert_in_range(private_mebibytes(newest_helper()), 0, before + 20);
}

static volatile sig_atomic_t signal_count;

static void count_signal(int signal) {
    (void)signal;
    signal_count++;
}

TEST(it_leaves_when_idle_and_the_host_notices_nothing) {
    signal(SIGCHLD, count_signal);
    signal(SIGPIPE, count_signal);
    int lowest = dup(0), ends[2];
    close(lowest);
    assert_int_equal(pipe(ends), 0);
    assert_compiles();
    assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
    assert_int_equal(errno, ECHILD);
    close(ends[1]);
    assert_int_equal(poll(&(struct pollfd){ends[0], 0, 0}, 1, 0), 1);
    close(ends[0]);

    pid_t helper = newest_helper();
    wait_for_end(helper);
    assert_compiles();
    assert_int_not_equal(newest_helper(), helper);
    assert_int_equal(signal_count, 0);
    assert_int_equal(dup(0), lowest);
}

TEST(the_host_may_close_and_reuse_every_descriptor) {
    assert_compiles();
    pid_t helper = newest_helper();
    closefrom(3);
    wait_for_end(helper);
    int file = open("file", O_RDWR | O_CREAT, 0600), last = file;
    while (last >= 0 && last < 100)
        last = dup(last);
    assert_compiles();
    assert_true(file >= 0 && lseek(file, 0, SEEK_END) == 0);
    while (last >= file)
        assert_int_equal(close(last--), 0);
}

TEST(a_host_that_inherits_orphans_is_left_no_zombies) {
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    assert_compiles();
    pid_t helper = newest_helper();
    assert_int_equal(kill(helper, SIGKILL), 0);
    wait_for_end(helper);
    assert_compiles();
    assert_int_equal(waitpid(helper, NULL, WNOHANG), -1);
}

/* ---- Cancelling ---- */

static void assert_cancelled(struct compile *compile) {
    pthread_join(compile->thread, NULL);
    assert_int_equal(compile->status, THAW_ECANCELED);
    assert_string_equal(compile->error, "waiting.c: the host cancelled its compile");
    /* Nothing reads the source any more. */
    assert_int_equal(poll(&(struct pollfd){compile->writer, 0, 0}, 1, PATIENCE_MS), 1);
    close(compile->writer);
}

TEST(another_thread_cancels_one_compile) {
    struct compile bystander, victim;
    begin(&bystander);
    begin(&victim);
    __atomic_store_n(&victim.cancel, 1, __ATOMIC_RELAXED);
    assert_cancelled(&victim);
    finish(&bystander, 7);
    assert_refused(try_load("", OPTIONS(.cancel = &victim.cancel), NULL), THAW_ECANCELED, "cancelled");
    assert_compiles();
}

static struct compile interrupted;

static void cancel_interrupted(int signal) {
    interrupted.cancel = signal;
}

TEST(a_signal_handler_cancels_the_compile_of_its_own_thread) {
    signal(SIGUSR1, cancel_interrupted);
    begin(&interrupted);
    assert_int_equal(pthread_kill(interrupted.thread, SIGUSR1), 0);
    assert_cancelled(&interrupted);
    assert_compiles();
}

static void *cancel_soon(void *flag) {
    usleep(50 * 1000);
    __atomic_store_n((int *)flag, 1, __ATOMIC_RELAXED);
    return NULL;
}

TEST(a_compile_that_waits_for_a_helper_can_be_cancelled) {
    enum { HELPERS_ON_ONE_CORE = 4 };
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    struct compile compiles[HELPERS_ON_ONE_CORE];
    for (int i = 0; i < HELPERS_ON_ONE_CORE; i++)
        begin(&compiles[i]);
    int flag = 0;
    pthread_t canceller;
    assert_int_equal(pthread_create(&canceller, NULL, cancel_soon, &flag), 0);
    assert_refused(try_load("", OPTIONS(.cancel = &flag), NULL), THAW_ECANCELED, "cancelled");
    pthread_join(canceller, NULL);
    for (int i = 0; i < HELPERS_ON_ONE_CORE; i++)
        finish(&compiles[i], i);
}

/* ---- Keeping ---- */

/* Returns the helper that starts after the file with its pid was removed. */
static pid_t wait_for_start(void) {
    struct stat status;
    for (int waited = 0; waited < PATIENCE_MS && (stat("pid", &status) || !status.st_size); waited++)
        usleep(1000);
    return newest_helper();
}

TEST(a_kept_helper_starts_at_once_and_outlasts_an_idle_one) {
    unlink("pid");
    assert_ok(thaw_configure("keep-helper", "1"));
    pid_t kept = wait_for_start();
    struct compile first, second;
    begin(&first);
    begin(&second);
    pid_t other = newest_helper();
    finish(&first, 1);
    finish(&second, 2);
    wait_for_end(other);
    assert_compiles();
    assert_int_equal(newest_helper(), other);
    assert_int_equal(kill(kept, 0), 0);
    assert_ok(thaw_configure("keep-helper", "0"));
    wait_for_end(kept);
}

TEST(a_kept_helper_that_is_stopped_or_dies_gets_a_successor) {
    assert_ok(thaw_configure("keep-helper", "1"));
    struct compile compile;
    begin(&compile);
    assert_int_equal(unlink("pid"), 0);
    __atomic_store_n(&compile.cancel, 1, __ATOMIC_RELAXED);
    assert_cancelled(&compile);
    pid_t successor = wait_for_start();
    assert_compiles();
    assert_int_equal(newest_helper(), successor);
    assert_int_equal(kill(successor, SIGKILL), 0);
    wait_for_end(successor);
    assert_compiles();
}

TEST(a_helper_that_cannot_be_kept_is_reported) {
    setenv("THAW_HELPER", "absent", 1);
    assert_refused(thaw_configure("keep-helper", "1"), THAW_EINVAL, "cannot start the JIT helper");
}

TEST(a_kept_helper_that_never_serves_fails_the_compile) {
    setenv("THAW_HELPER", "/bin/false", 1);
    assert_ok(thaw_configure("keep-helper", "1"));
    for (int i = 0; i < 3; i++)
        assert_refused(try_load("", NULL, NULL), THAW_EHELPER, "the JIT helper");
}

/* Returns `child` if it gets to the end. It never acts on the cancel, since unwinding would upset a sanitizer. */
static void *fork_while_cancelled(void *child) {
    pthread_cancel(pthread_self());
    if (!(*(pid_t *)child = fork()))
        _exit(0);
    int status = thaw_configure("keep-helper", "1"), state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return !status && state == PTHREAD_CANCEL_ENABLE ? child : NULL;
}

TEST(a_pending_pthread_cancel_ends_no_thread_inside_the_pool) {
    assert_ok(thaw_configure("keep-helper", "1"));
    pthread_t thread;
    pid_t child = 0;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, fork_while_cancelled, &child), 0);
    pthread_join(thread, &result);
    assert_ptr_equal(result, &child);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_compiles();
}

TEST(each_helper_gets_the_runtimes) {
    const char runtime[] = "define i32 @twice(i32 %x) { %y = add i32 %x, %x  ret i32 %y }";
    const char user[] = "declare i32 @twice(i32)  define i32 @f(i32 %x) { %y = call i32 @twice(i32 %x)  ret i32 %y }";
    assert_ok(thaw_add_runtime(runtime, strlen(runtime), NULL));
    for (int round = 0; round < 2; round++) {
        assert_int_equal(call(load(user, NULL), "f", 4), 8);
        assert_int_equal(kill(newest_helper(), SIGKILL), 0);
        wait_for_end(newest_helper());
    }
}

/* ---- Threads and forks ---- */

TEST(several_threads_compile_at_once) {
    enum { COUNT = 3 };
    struct compile compiles[COUNT];
    for (int i = 0; i < COUNT; i++)
        begin(&compiles[i]);
    assert_compiles();
    for (int i = COUNT; i--;)
        finish(&compiles[i], i);
}

static void *compile_many(void *first) {
    for (int i = (int)(intptr_t)first, end = i + 20; i < end; i++)
        assert_int_equal(call(load_adder(i, OPTIONS(.opt_level = THAW_O0)), "f", 0), i);
    return NULL;
}

TEST(more_threads_than_helpers_each_get_their_own_code) {
    pthread_t threads[20];
    for (intptr_t i = 0; i < 20; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_many, (void *)(i * 100)), 0);
    for (int i = 0; i < 20; i++)
        pthread_join(threads[i], NULL);
}

static void assert_succeeds(pid_t child) {
    int status;
    assert_int_equal(wait(&status), child);
    assert_int_equal(status, 0);
}

TEST(a_fork_in_mid_compile_leaves_both_sides_working) {
    struct compile compile;
    begin(&compile);
    assert_compiles();
    pid_t child = fork();
    compile_many((void *)(intptr_t)(child ? 1000 : 2000));
    if (!child)
        _exit(0);
    assert_succeeds(child);
    finish(&compile, 3);
}

TEST(a_helper_ends_with_its_host_even_in_mid_compile) {
    pid_t child = fork();
    if (!child) {
        struct compile compile;
        begin(&compile);
        _exit(rename(compile.fifo, "abandoned") || raise(SIGSTOP));
    }
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    /* Keeps the compiler reading after its host has gone. */
    int writer = open("abandoned", O_WRONLY);
    assert_int_equal(kill(child, SIGCONT), 0);
    assert_succeeds(child);
    wait_for_end(newest_helper());
    assert_int_equal(poll(&(struct pollfd){writer, 0, 0}, 1, PATIENCE_MS), 1);
}

/* Each test is a host of its own, which starts with no helper. */
static int run_in_child(const struct CMUnitTest *test) {
    int status;
    pid_t child = fork();
    if (!child)
        exit(_cmocka_run_group_tests(test->name, test, 1, NULL, NULL));
    return child < 0 || waitpid(child, &status, 0) != child || status;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_input_fails_one_compile),
        cmocka_unit_test(a_fatal_error_in_llvm_fails_one_compile),
        cmocka_unit_test(a_helper_that_is_killed_or_crashes_fails_its_own_compile_only),
        cmocka_unit_test(a_helper_that_hangs_is_stopped),
        cmocka_unit_test(a_helper_that_died_while_idle_fails_nothing),
        cmocka_unit_test(a_large_compile_leaves_no_large_helper),
        cmocka_unit_test(it_leaves_when_idle_and_the_host_notices_nothing),
        cmocka_unit_test(the_host_may_close_and_reuse_every_descriptor),
        cmocka_unit_test(a_host_that_inherits_orphans_is_left_no_zombies),
        cmocka_unit_test(another_thread_cancels_one_compile),
        cmocka_unit_test(a_signal_handler_cancels_the_compile_of_its_own_thread),
        cmocka_unit_test(a_compile_that_waits_for_a_helper_can_be_cancelled),
        cmocka_unit_test(a_kept_helper_starts_at_once_and_outlasts_an_idle_one),
        cmocka_unit_test(a_kept_helper_that_is_stopped_or_dies_gets_a_successor),
        cmocka_unit_test(a_helper_that_cannot_be_kept_is_reported),
        cmocka_unit_test(a_kept_helper_that_never_serves_fails_the_compile),
        cmocka_unit_test(a_pending_pthread_cancel_ends_no_thread_inside_the_pool),
        cmocka_unit_test(each_helper_gets_the_runtimes),
        cmocka_unit_test(several_threads_compile_at_once),
        cmocka_unit_test(more_threads_than_helpers_each_get_their_own_code),
        cmocka_unit_test(a_fork_in_mid_compile_leaves_both_sides_working),
        cmocka_unit_test(a_helper_ends_with_its_host_even_in_mid_compile),
    };
    if (enter_folder())
        return EXIT_FAILURE;
    int failures = 0;
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        failures += run_in_child(&tests[i]);
    return remove_folder() || failures;
}
