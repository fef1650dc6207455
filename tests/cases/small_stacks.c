/* Checks that first calls fit on 16 KiB thread stacks, whether the library or the program supplies them. */
#include "churn.h"
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK = 16 * 1024, MARGIN = 32 * 1024, THREADS = 4 };

static pthread_barrier_t barrier;

/* Each thread holds 2 KiB of its stack while it makes the calls. */
#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t hold_##n(uint32_t x) {                                                                    \
        volatile uint32_t scratch[512];                                                                                \
        for (uint32_t i = 0; i < 512; i++)                                                                             \
            scratch[i] = x + i * (n + 1);                                                                              \
        x = churn_all(churn(32 * n, 32, x));                                                                           \
        for (uint32_t i = 0; i < 512; i++)                                                                             \
            x = x * 31 + scratch[i];                                                                                   \
        return x;                                                                                                      \
    }                                                                                                                  \
    static void *run_##n(void *argument) {                                                                             \
        uint32_t *x = argument;                                                                                        \
        *x = hold_##n(*x);                                                                                             \
        pthread_barrier_wait(&barrier);                                                                                \
        *x = hold_##n(*x);                                                                                             \
        return 0;                                                                                                      \
    }
REPEAT4(DEFINE)

int main(void) {
#define ADDRESS(n) run_##n,
    void *(*const runs[])(void *) = { REPEAT4(ADDRESS) };
    pthread_t threads[THREADS];
    uint32_t results[THREADS] = {1, 2, 3, 4};
    unsigned char *margins[THREADS] = {0};
    pthread_barrier_init(&barrier, 0, THREADS);
    for (int i = 0; i < THREADS; i++) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (i % 2) {
            /* No guard page here: a patterned margin below the stack shows any overflow. */
            margins[i] = mmap(0, MARGIN + STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (margins[i] == MAP_FAILED || pthread_attr_setstack(&attributes, margins[i] + MARGIN, STACK))
                return 1;
            memset(margins[i], 0xa5, MARGIN);
        } else if (pthread_attr_setstacksize(&attributes, STACK)) {
            return 1;
        }
        if (pthread_create(&threads[i], &attributes, runs[i], &results[i]))
            return 1;
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], 0);
        int overwritten = 0;
        for (int j = 0; margins[i] && j < MARGIN; j++)
            overwritten += margins[i][j] != 0xa5;
        if (margins[i])
            munmap(margins[i], MARGIN + STACK);
        printf("thread %d: %08x, overwritten %d\n", i, results[i], overwritten);
    }
    printf("after the stacks are gone: %08x\n", churn_all(results[0]));
    return 0;
}
