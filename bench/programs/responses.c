/*
 * How soon a compile ends, with the helper kept.
 *
 *   cancel                      cancels long compiles from another thread
 *   pause FILE LEVEL SECONDS    times warm compiles of a query, and one more after a pause
 */
#include "probe.h"

#include <pthread.h>
#include <thaw/thaw.h>
#include <unistd.h>

enum { CANCELS = 21, FUNCTIONS = 20000, WARM_COMPILES = 21 };

static int cancel;
static double cancelled_at;

static void *cancel_after(void *microseconds) {
    usleep((useconds_t)(uintptr_t)microseconds);
    cancelled_at = seconds();
    __atomic_store_n(&cancel, 1, __ATOMIC_RELEASE);
    return NULL;
}

static void time_cancels(void) {
    char *ir;
    size_t size;
    FILE *text = open_memstream(&ir, &size);
    for (int i = 0; text && i < FUNCTIONS; i++)
        fprintf(text, "define i32 @f%d(i32 %%x) { %%y = sdiv i32 %%x, %d  ret i32 %%y }\n", i, i + 3);
    if (!text || fclose(text))
        err(1, "open_memstream");
    double delays[CANCELS];
    for (uintptr_t i = 0; i < CANCELS; i++) {
        pthread_t canceller;
        cancel = 0;
        if (pthread_create(&canceller, NULL, cancel_after, (void *)(100000 + 7300 * i)))
            errx(1, "cannot start a thread");
        thaw_load_options options = {.size = sizeof options, .cancel = &cancel};
        if (thaw_load_bytes(ir, size, &options, NULL) != THAW_ECANCELED)
            errx(1, "the compile was not cancelled: %s", thaw_error());
        double returned_at = seconds();
        pthread_join(canceller, NULL);
        delays[i] = 1e3 * (returned_at - cancelled_at);
    }
    printf("median %f\n", percentile(delays, CANCELS, 50));
    printf("longest %f\n", percentile(delays, CANCELS, 99));
    free(ir);
}

static double time_compile(const char *path, unsigned level) {
    thaw_module *module;
    thaw_load_options options = {.size = sizeof options, .opt_level = THAW_O0 + level};
    double start = seconds();
    if (thaw_load(path, &options, &module))
        errx(1, "%s", thaw_error());
    double milliseconds = 1e3 * (seconds() - start);
    thaw_unload(module);
    return milliseconds;
}

static void time_pause(const char *path, unsigned level, unsigned pause) {
    double warm[WARM_COMPILES];
    for (size_t i = 0; i < WARM_COMPILES; i++)
        warm[i] = time_compile(path, level);
    sleep(pause);
    printf("paused %f\nwarm %f\n", time_compile(path, level), percentile(warm, WARM_COMPILES, 50));
}

int main(int argc, char **argv) {
    if (thaw_configure("keep-helper", "1") || thaw_define("engine_weigh", labs))
        errx(1, "%s", thaw_error());
    if (argc == 2 && !strcmp(argv[1], "cancel"))
        time_cancels();
    else if (argc == 5 && !strcmp(argv[1], "pause"))
        time_pause(argv[2], (unsigned)strtoul(argv[3], NULL, 10), (unsigned)strtoul(argv[4], NULL, 10));
    else
        errx(2, "usage: responses cancel | pause FILE LEVEL SECONDS");
}
