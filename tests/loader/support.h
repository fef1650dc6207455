/* What the tests of the public API share. */
#ifndef THAW_TESTS_LOADER_SUPPORT_H
#define THAW_TESTS_LOADER_SUPPORT_H

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

#include <cmocka.h>

typedef int int_function(int);

#define OPTIONS(...) (&(thaw_load_options){.size = sizeof(thaw_load_options), __VA_ARGS__})
#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REPLACEABLE "__attribute__((annotate(\"thaw_replaceable\"))) "

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if (call)                                                                                                      \
            fail_msg("%s: %s", #call, thaw_error());                                                                   \
    } while (0)

#define assert_refused(call, code, phrase)                                                                             \
    do {                                                                                                               \
        assert_int_equal(call, code);                                                                                  \
        if (!strstr(thaw_error(), phrase))                                                                             \
            fail_msg("'%s' is not in: %s", phrase, thaw_error());                                                      \
    } while (0)

static inline FILE *open_to_read(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    return file;
}

static inline int try_load(const char *text, const thaw_load_options *options, thaw_module **out) {
    return thaw_load_bytes(text, strlen(text), options, out);
}

static inline thaw_module *load(const char *text, const thaw_load_options *options) {
    thaw_module *module = NULL;
    assert_ok(try_load(text, options, &module));
    return module;
}

static inline void *symbol(thaw_module *module, const char *name) {
    void *address = thaw_symbol(module, name);
    assert_ok(!address);
    return address;
}

static inline int call(thaw_module *module, const char *name, int argument) {
    return ((int_function *)symbol(module, name))(argument);
}

/* A module whose `f` adds `amount`. */
static inline thaw_module *load_adder(int amount, const thaw_load_options *options) {
    char ir[128];
    snprintf(ir, sizeof ir, "define i32 @f(i32 %%x) { %%y = add i32 %%x, %d  ret i32 %%y }", amount);
    return load(ir, options);
}

/* `send` calls through a linked cell. */
static const char sender_ir[] = "declare i32 @thaw.cell(ptr nest, i32)\n"
                                "define i32 @send(ptr %cell, i32 %x) {\n"
                                "  %y = call i32 @thaw.cell(ptr nest %cell, i32 %x)  ret i32 %y }\n";

static inline thaw_method_info describe(void *method) {
    thaw_method_info info = {.size = sizeof info};
    assert_ok(thaw_describe(method, &info));
    return info;
}

/* What a module imports from the test, ending in a NULL name, and whether it has been freed. */
struct host {
    struct {
        const char *name;
        void *address;
    } imports[5];
    atomic_int freed;
};

static inline void *resolve_from_host(void *user, const char *name) {
    const struct host *host = user;
    for (size_t i = 0; host->imports[i].name; i++)
        if (!strcmp(host->imports[i].name, name))
            return host->imports[i].address;
    return NULL;
}

static inline void count_freed(void *user) {
    ((struct host *)user)->freed++;
}

#define HOSTED(host, ...) OPTIONS(.resolve = resolve_from_host, .freed = count_freed, .user = (host), __VA_ARGS__)

/* Stacks are scanned conservatively, so a return address that an earlier call left in an unused slot of a later frame
 * keeps code. Tests that count on freeing clear the stack first, and collect from their own frame. */
static __attribute__((noinline, no_sanitize("address"), unused)) void clear_stack(void) {
    char stack[64 << 10];
    explicit_bzero(stack, sizeof stack);
}

#define IN_CALLER_S_FRAME static inline __attribute__((always_inline))

/* A thread that is still on its way to blocking or exiting cannot be checked, so one collection may not do. */
IN_CALLER_S_FRAME void collect_until_freed(const struct host *host) {
    for (int attempt = 0; attempt < 2000 && !host->freed; attempt++) {
        thaw_collect();
        usleep(host->freed ? 0 : 2000);
    }
    assert_int_equal(host->freed, 1);
}

IN_CALLER_S_FRAME void assert_kept(const struct host *host) {
    for (int attempt = 0; attempt < 3; attempt++) {
        thaw_trim();
        usleep(1000);
    }
    assert_int_equal(host->freed, 0);
}

/* A thread that calls a function, which is to call park(). */
static struct {
    pthread_t thread;
    sem_t arrived, released;
    int_function *function;
    int argument, result;
} parked;

static inline void park(void) {
    sem_post(&parked.arrived);
    sem_wait(&parked.released);
}

static inline void *run_parked(void *unused) {
    parked.result = parked.function(parked.argument);
    return unused;
}

static inline void start_parked(void *function, int argument) {
    sem_init(&parked.arrived, 0, 0);
    sem_init(&parked.released, 0, 0);
    parked.function = function;
    parked.argument = argument;
    assert_int_equal(pthread_create(&parked.thread, NULL, run_parked, NULL), 0);
    sem_wait(&parked.arrived);
}

static inline int finish_parked(void) {
    sem_post(&parked.released);
    pthread_join(parked.thread, NULL);
    return parked.result;
}

#define TEST(name)                                                                                                     \
    static __attribute__((noinline)) void name##_body(void);                                                           \
    static void name(__attribute__((unused)) void **state) {                                                           \
        clear_stack();                                                                                                 \
        name##_body();                                                                                                 \
    }                                                                                                                  \
    static void name##_body(void)

#endif
