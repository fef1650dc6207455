/* Calls the methods that test_dormant.py generates. Step N returns N plus another step's result, to a given depth. */
#include "../torture/restrict.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { STEP_COUNT = 2400 /* as in test_dormant.py */, THREADS = 4, DEPTH = 2 };

extern int (*const steps[STEP_COUNT])(int depth);
int pinned_caller(int depth);

static pthread_barrier_t start;

static int expected(int step, int depth) {
    return step + (depth ? expected((step * 7 + 1) % STEP_COUNT, depth - 1) : 0);
}

static void call_steps(int first, int end, int stride) {
    for (int i = first; i < end; i += stride)
        if (steps[i](DEPTH) != expected(i, DEPTH))
            abort();
}

static void *race(void *unused) {
    pthread_barrier_wait(&start);
    call_steps(0, STEP_COUNT, 5);
    return unused;
}

static void race_threads(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, race, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void call_in_child(void) {
    int status = 1;
    if (!fork()) {
        call_steps(0, STEP_COUNT, 37);
        _exit(0);
    }
    if (wait(&status) < 0 || status)
        abort();
}

static void print_file(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        abort();
    for (int c; (c = getc(file)) != EOF;)
        putchar(c);
    fclose(file);
}

/* Each argument is something to do, or else a restriction. */
__attribute__((visibility("default"))) int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "few"))
            call_steps(STEP_COUNT / 3, STEP_COUNT / 3 + 3, 1);
        else if (!strcmp(argv[i], "many"))
            call_steps(0, STEP_COUNT, 41);
        else if (!strcmp(argv[i], "threads"))
            race_threads();
        else if (!strcmp(argv[i], "fork"))
            call_in_child();
        else if (!strcmp(argv[i], "pinned"))
            pinned_caller(DEPTH) == expected(STEP_COUNT / 2 + 1, DEPTH) ? (void)0 : abort();
        else if (!strcmp(argv[i], "no_address_space"))
            setrlimit(RLIMIT_AS, &(struct rlimit){4096, 4096});
        else if (!strcmp(argv[i], "smaps"))
            print_file("/proc/self/smaps");
        else
            impose(argv[i]);
    }
    return puts("done") < 0;
}
