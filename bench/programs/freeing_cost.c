/* Prints the CPU time of freeing, in microseconds for each of many modules or threads. */
#include "plugin_host.h"

enum { COLLECTIONS_ALLOWED = 10 };

static void *find_earlier(void *earlier, const char *name) {
    return strcmp(name, "earlier") == 0 ? earlier : NULL;
}

static void collect_all(void) {
    for (int i = 0; thaw_statistic("retired_modules"); i++)
        if (i == COLLECTIONS_ALLOWED || thaw_collect() != 0)
            errx(1, "%ld modules were not freed", (long)thaw_statistic("retired_modules"));
}

/* The oldest goes first, so in a chain of imports each is still in use until the last has gone. */
static double unload_modules(const char *path, long count) {
    thaw_module **modules = calloc(count, sizeof(thaw_module *));
    if (!modules)
        errx(1, "out of memory");
    thaw_load_options options = {.size = sizeof options, .resolve = find_earlier, .user = (void *)labs};
    for (long i = 0; i < count; i++) {
        modules[i] = load_plugin(path, &options);
        options.user = thaw_symbol(modules[i], "answer");
    }
    double before = total_cpu_seconds();
    for (long i = 0; i < count; i++)
        unload_plugin(modules[i]);
    collect_all();
    free((void *)modules);
    return total_cpu_seconds() - before;
}

/* This is the process's first collection, which has yet to learn of each thread. */
static double collect_among_threads(const char *path, long count) {
    thaw_module *module = load_plugin(path, NULL);
    for (long i = 0; i < count; i++)
        start_thread(block_for_ever, NULL);
    usleep(200000); /* for the last to block */
    double before = total_cpu_seconds();
    unload_plugin(module);
    collect_all();
    return total_cpu_seconds() - before;
}

int main(int argc, char **argv) {
    long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1)
        errx(2, "usage: %s modules|threads COUNT OBJECT", argv[0]);
    double spent = (strcmp(argv[1], "threads") == 0 ? collect_among_threads : unload_modules)(argv[3], count);
    printf("microseconds %f\n", spent / (double)count * 1e6);
    return 0;
}
