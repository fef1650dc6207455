/* Replaces a method as many times as the argument says, while four threads call it and check which version answers. */
#include "probe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <thaw/thaw.h>
#include <unistd.h>

enum { THREADS = 4, VERSIONS = 3 };

typedef long version(void);

static void *versions[VERSIONS];
static atomic_long begun, finished, wrong;
static atomic_bool stop;

static void *compile_version(int answer) {
    char text[64];
    int size = snprintf(text, sizeof text, "define i64 @answer() { ret i64 %d }", answer);
    thaw_module *module;
    if (thaw_load_bytes(text, (size_t)size, NULL, &module) != 0)
        errx(1, "%s", thaw_error());
    return thaw_symbol(module, "answer");
}

/* Replacement n installs version n % VERSIONS. An answer must be that of one in force at some time during the call. */
static void *call(void *unused) {
    while (!stop) {
        long oldest = finished, answer = ((version *)versions[0])(), newest = begun;
        if (answer < 0 || answer >= VERSIONS || oldest + (answer + VERSIONS - oldest % VERSIONS) % VERSIONS > newest)
            wrong++;
    }
    return unused;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0, kib = 0;
    if (count < 10)
        errx(2, "usage: %s COUNT", argv[0]);
    for (int i = 0; i < VERSIONS; i++)
        versions[i] = compile_version(i);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, call, NULL) != 0)
            errx(1, "cannot start a thread");

    double start = seconds();
    while (begun < count) {
        if (begun == count / 10)
            kib = anonymous_kib(getpid());
        long next = ++begun % VERSIONS;
        if (thaw_replace(versions[0], next ? versions[next] : NULL, NULL) != 0)
            errx(1, "%s", thaw_error());
        finished++;
    }
    printf("microseconds %f\n", (seconds() - start) / (double)count * 1e6);
    printf("growth %ld\n", anonymous_kib(getpid()) - kib);
    stop = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("wrong %ld\n", (long)wrong);
    return 0;
}
