/* Loads, calls and unloads a module at a steady rate, in a process with libcrypto, a large heap and many threads, until
 * it has unloaded three times the bound on pending garbage. It never calls thaw_collect(). */
#include "plugin_host.h"

#include <openssl/rand.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { THREADS = 200, WAKING_THREADS = 10, BLOCK_SIZE = 4096, BLOCKS = (2UL << 30) / BLOCK_SIZE };
enum { MOST_UNLOADS = 1 << 20 };

struct block {
    struct block *previous;
    _Atomic long visits;
    unsigned char noise[BLOCK_SIZE - 4 * sizeof(void *)];
};

struct waker {
    pthread_t thread;
    useconds_t interval;
    _Atomic double longest_stall, writing_cpu;
};

static struct block *blocks[BLOCKS];
static struct waker wakers[WAKING_THREADS];
static double unload_seconds[MOST_UNLOADS];

static void fill_heap(void) {
    for (size_t i = 0; i < BLOCKS; i++) {
        if (!(blocks[i] = malloc(sizeof **blocks)) || RAND_bytes(blocks[i]->noise, sizeof blocks[i]->noise) != 1)
            errx(1, "cannot fill the heap");
        blocks[i]->previous = i ? blocks[i - 1] : NULL;
        blocks[i]->visits = 0;
    }
}

/* Each waking writes to the heap, which waits for a fork to end and afterwards copies the page. */
static void *wake_now_and_then(void *argument) {
    struct waker *waker = argument;
    for (unsigned seed = waker->interval;;) {
        double due = seconds() + waker->interval / 1e6;
        usleep(waker->interval);
        struct block *block = blocks[rand_r(&seed) % BLOCKS];
        double before = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
        block->visits++;
        waker->writing_cpu = waker->writing_cpu + cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - before;
        double stall = seconds() - due;
        if (stall > waker->longest_stall)
            waker->longest_stall = stall;
    }
    return NULL;
}

/* All CPU time so far but that of this thread, and of the wakers outside their writes. */
static double cpu_spent_elsewhere(void) {
    double spent = total_cpu_seconds() - cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (const struct waker *waker = wakers; waker < wakers + WAKING_THREADS; waker++) {
        clockid_t clock;
        pthread_getcpuclockid(waker->thread, &clock);
        spent -= cpu_seconds(clock) - waker->writing_cpu;
    }
    return spent;
}

static void start_threads(void) {
    for (int i = 0; i < THREADS - WAKING_THREADS; i++)
        start_thread(block_for_ever, NULL);
    for (int i = 0; i < WAKING_THREADS; i++) {
        wakers[i].interval = 2000 + 20000 * i;
        wakers[i].thread = start_thread(wake_now_and_then, &wakers[i]);
    }
}

static double longest_stall(void) {
    double longest = 0;
    for (const struct waker *waker = wakers; waker < wakers + WAKING_THREADS; waker++)
        longest = waker->longest_stall > longest ? waker->longest_stall : longest;
    return longest;
}

static double time_bare_fork(void) {
    double before = seconds();
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    double taken = seconds() - before;
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        err(1, "fork");
    return taken;
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: %s OBJECT UNLOADS_PER_SECOND", argv[0]);
    double rate = strtod(argv[2], NULL);
    fill_heap();
    start_threads();
    /* The host is too large for one module to be worth a proof, so this one stays pending. */
    unload_plugin(load_plugin(argv[1], NULL));
    long module_bytes = thaw_statistic("pending_bytes"), bound = memory_kib(getpid(), "Rss:") * 1024 / 50, peak = 0;
    size_t count = module_bytes ? 3 * bound / module_bytes + 1 : SIZE_MAX;
    if (count > MOST_UNLOADS)
        errx(1, "a module of %ld pending bytes is too small to measure", module_bytes);

    double start = seconds(), freeing_cpu = -cpu_spent_elsewhere();
    for (size_t i = 0; i < count; i++) {
        thaw_module *module = load_plugin(argv[1], NULL);
        double cpu_before = cpu_seconds(CLOCK_THREAD_CPUTIME_ID), before = seconds();
        unload_plugin(module);
        unload_seconds[i] = seconds() - before;
        freeing_cpu += cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        long pending = thaw_statistic("pending_bytes");
        peak = pending > peak ? pending : peak;
        double lead = start + (double)i / rate - seconds();
        if (lead > 0)
            usleep((useconds_t)(lead * 1e6));
    }
    printf("cpu %.9f\n", (freeing_cpu + cpu_spent_elsewhere()) / (double)count);
    printf("stall %.9f\n", longest_stall());
    printf("median %.9f\n", percentile(unload_seconds, count, 50));
    printf("worst %.9f\n", unload_seconds[count - 1]);
    printf("unloads %zu\nmodule_bytes %ld\nbound %ld\npeak %ld\n", count, module_bytes, bound, peak);
    printf("forked_scans %ld\n", (long)thaw_statistic("forked_scans"));
    printf("fork %.9f\n", time_bare_fork());
    return 0;
}
