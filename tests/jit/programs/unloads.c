/* Unloads lazy modules. The helper's script writes a line to `starts`, and waits at the FIFO `gate` if there is one. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <thaw/thaw.h>
#include <unistd.h>

typedef int function(int);
static int freed_count;

static void note_freed(void *user) {
    (void)user;
    freed_count++;
}

static thaw_module *load(int factor) {
    char ir[100];
    thaw_module *module;
    snprintf(ir, sizeof ir, "define i32 @f(i32 %%x) { %%y = mul i32 %%x, %d  ret i32 %%y }", factor);
    thaw_load_options options = {sizeof options, .flags = THAW_LAZY, .freed = note_freed};
    assert(!thaw_load_bytes(ir, strlen(ir), &options, &module));
    return module;
}

static long count_starts(void) {
    struct stat status;
    assert(!stat("starts", &status));
    return status.st_size;
}

/* The functions turn hot, but the last first call is too recent for a helper to be sent for. */
static void unload_hot_modules(void) {
    for (int factor = 3; factor < 6; factor++) {
        thaw_module *module = load(factor);
        function *f = thaw_symbol(module, "f");
        for (int x = 0; x < 1000; x++)
            assert(f(x) == x * factor);
        long before = count_starts();
        assert(!thaw_unload(module) && !thaw_collect());
        assert(count_starts() == before);
    }
    printf("%lld optimised\n", (long long)thaw_statistic("optimised_methods"));
}

static void *call(void *f) {
    return (void *)(long)((function *)f)(6);
}

static void unload_during_a_first_call(void) {
    thaw_module *other = load(3), *called = load(7);
    pthread_t thread;
    assert(!mkfifo("gate", 0600) && !pthread_create(&thread, NULL, call, thaw_symbol(called, "f")));
    int gate = open("gate", O_WRONLY);
    assert(!thaw_unload(other) && !thaw_unload(called));
    for (int i = 0; i < 1000 && !freed_count; i++)
        thaw_collect();
    int freed_meanwhile = freed_count;
    void *result;
    assert(!unlink("gate") && !close(gate) && !pthread_join(thread, &result));
    printf("%d freed, result %ld\n", freed_meanwhile, (long)result);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[argc - 1], "hot"))
        unload_hot_modules();
    else
        unload_during_a_first_call();
    return 0;
}
