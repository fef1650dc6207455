/*
 * Threads do all that the API allows to one set of methods, at random, while calling them. Every version computes the
 * same function from its module's data, so one that is freed too soon traps or answers wrongly. In the end all must go.
 *
 *     test-loader-churn [STEPS [SEED]]
 */
#include "tests/loader/support.h"

#include <sched.h>

enum { THREADS = 4, METHODS = 8, CELLS = 8, SLEEP_ONCE_IN = 16 };
enum action { REPLACE, WRAP, JOIN, REVERT, LINK, LINK_OWN, PIN, EVICT, LIST, COLLECT, TRIM, ACTION_COUNT };

static struct {
    char bytes[16 << 10];
    size_t size;
} version, joiner;

static int_function *methods[METHODS];
static int (*send)(void **cell, int x);
static void *cells[CELLS];
static long steps = 300;
static atomic_long loaded, freed, constructed, destructed;
static _Thread_local unsigned seed;

static unsigned pick(unsigned count) {
    return (unsigned)rand_r(&seed) % count;
}

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", what, thaw_error());
        abort();
    }
}

#define REQUIRE_OK(call) require(!(call), #call)

/* Called from inside a version, whose module may be unloaded meanwhile. */
static void dawdle(void) {
    if (!pick(SLEEP_ONCE_IN))
        usleep(pick(200));
}

static void *resolve(void *user, const char *name) {
    return !strcmp(name, "dawdle")        ? (void *)dawdle
           : !strcmp(name, "constructed") ? (void *)&constructed
           : !strcmp(name, "destructed")  ? (void *)&destructed
           : !strcmp(name, "imported")    ? user
                                          : NULL;
}

static void count(void *user) {
    (void)user;
    freed++;
}

static thaw_module *load_version(void *imported) {
    thaw_module *module;
    REQUIRE_OK(thaw_load_bytes(version.bytes, version.size,
                               OPTIONS(.resolve = resolve, .freed = count, .user = imported), &module));
    loaded++;
    return module;
}

static void install(int_function *method, enum action action) {
    thaw_module *module = load_version(methods[pick(METHODS)]);
    if (action == JOIN)
        REQUIRE_OK(thaw_load_bytes(joiner.bytes, joiner.size, OPTIONS(.into = module, .resolve = resolve), NULL));
    void *code = thaw_symbol(module, action == JOIN ? "joined" : "f");
    if (action == LINK_OWN)
        REQUIRE_OK(thaw_link(thaw_symbol(module, "cell"), methods[pick(METHODS)]) ||
                   thaw_link(&cells[pick(CELLS)], code));
    REQUIRE_OK(thaw_replace(method, code, action == WRAP ? thaw_symbol(module, "previous") : NULL) ||
               thaw_unload(module));
}

static int check_record(void *user, const thaw_method_info *info) {
    (void)user;
    return !*info->name || !*info->module_name;
}

static void act(int_function *method, enum action action) {
    if (action == REVERT)
        REQUIRE_OK(thaw_replace(method, NULL, NULL));
    else if (action == LINK)
        REQUIRE_OK(thaw_link(&cells[pick(CELLS)], method));
    else if (action == PIN)
        REQUIRE_OK(thaw_advise(method, THAW_PIN) || sched_yield() || thaw_advise(method, THAW_UNPIN));
    else if (action == EVICT)
        REQUIRE_OK(thaw_advise(method, pick(2) ? THAW_EVICT : THAW_PREFETCH));
    else if (action == LIST)
        REQUIRE_OK(thaw_each_method(NULL, check_record, NULL));
    else if (action == COLLECT || action == TRIM)
        REQUIRE_OK(action == TRIM ? thaw_trim() : thaw_collect());
    else
        install(method, action);
}

static void *churn(void *own_seed) {
    seed = (unsigned)(uintptr_t)own_seed;
    for (long step = 0; step < steps; step++) {
        act(methods[pick(METHODS)], pick(ACTION_COUNT));
        for (int x = 0; x < 4; x++)
            require(methods[pick(METHODS)](x) == x + 42 && send(&cells[pick(CELLS)], x) == x + 42, "a wrong answer");
    }
    return NULL;
}

static size_t read_object(const char *path, char *bytes) {
    FILE *file = open_to_read(path);
    size_t size = fread(bytes, 1, sizeof version.bytes, file);
    assert_true(feof(file));
    fclose(file);
    return size;
}

static uintptr_t first_seed = 1;

TEST(nothing_goes_too_soon_and_all_goes_in_the_end) {
    version.size = read_object(OBJECTS "/version.o", version.bytes);
    joiner.size = read_object(OBJECTS "/joiner.o", joiner.bytes);
    send = symbol(load(sender_ir, NULL), "send");
    thaw_module *owners[METHODS];
    for (int i = 0; i < METHODS; i++)
        methods[i] = symbol(owners[i] = load_version(abs), "f");
    for (int i = 0; i < CELLS; i++)
        assert_ok(thaw_link(&cells[i], methods[i % METHODS]));

    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)(first_seed * THREADS + i)), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_true(freed > 0);

    for (int i = 0; i < CELLS; i++)
        assert_ok(thaw_link(&cells[i], NULL));
    for (int i = 0; i < METHODS; i++)
        assert_ok(thaw_unload(owners[i]));
    for (int attempt = 0; attempt < 2000 && freed < loaded; attempt++)
        assert_ok(thaw_collect() || usleep(1000));
    assert_int_equal(freed, loaded);
    assert_int_equal(destructed, constructed);
    assert_int_equal(thaw_statistic("methods"), 1);
}

int main(int argc, char **argv) {
    steps = argc > 1 ? strtol(argv[1], NULL, 10) : steps;
    first_seed = argc > 2 ? strtoul(argv[2], NULL, 10) : first_seed;
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_goes_too_soon_and_all_goes_in_the_end)};
    return thaw_configure("stress", "5") || cmocka_run_group_tests(tests, NULL, NULL);
}
