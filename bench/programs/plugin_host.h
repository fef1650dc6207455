/* What the benchmarks of unloading share: loading plugin.c, and reading CPU time. */
#ifndef BENCH_PLUGIN_HOST_H
#define BENCH_PLUGIN_HOST_H

#include "probe.h"

#include <pthread.h>
#include <sys/resource.h>
#include <thaw/thaw.h>
#include <unistd.h>

static inline double cpu_seconds(clockid_t clock) {
    struct timespec used;
    clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* Of all threads, and of the children that have ended, which is where a forked scan runs. */
static inline double total_cpu_seconds(void) {
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    return cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) + (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
           (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

/* Calls the module once, too. */
static inline thaw_module *load_plugin(const char *path, const thaw_load_options *options) {
    thaw_module *module;
    if (thaw_load(path, options, &module) != 0)
        errx(1, "%s", thaw_error());
    if (((long (*)(long))thaw_symbol(module, "answer"))(7) != 22)
        errx(1, "%s gave a wrong answer", path);
    return module;
}

static inline void unload_plugin(thaw_module *module) {
    if (thaw_unload(module) != 0)
        errx(1, "%s", thaw_error());
}

static inline void *block_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    if (pthread_create(&thread, &attributes, run, argument) != 0)
        errx(1, "cannot start a thread; raise the limit on processes");
    pthread_attr_destroy(&attributes);
    return thread;
}

#endif
