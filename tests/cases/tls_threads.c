/* Checks that every function sees its own thread's thread-local variables, at a steady address and with their initial
 * values. */
#include "churn.h"
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4 };

_Thread_local uint32_t exported = 100;
static _Thread_local uint32_t zeroed[50];
static _Thread_local _Alignas(64) unsigned char aligned[64] = {1, 2, 3};
static _Thread_local uint32_t (*hook)(uint32_t) = churn_all;

static pthread_barrier_t barrier;
static pthread_key_t key;

struct report {
    uint32_t id, result, at_exit;
    int steady, is_aligned;
    uintptr_t address;
};

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t *touch_##n(void) {                                                                        \
        static _Thread_local uint32_t calls = n;                                                                       \
        exported = churn(8 * n, 8, exported) + calls++;                                                                \
        zeroed[3 * n] += exported + aligned[n % 4]++;                                                                  \
        return OPAQUE(&exported);                                                                                      \
    }
REPEAT16(DEFINE)

static void leaving(void *argument) {
    struct report *report = argument;
    report->at_exit = churn(32 * report->id, 32, exported) + 1;
}

static void *work(void *argument) {
    struct report *report = argument;
    pthread_setspecific(key, report);
    exported += report->id;
    report->address = (uintptr_t)&exported;
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&barrier);
#define TOUCH(n) report->steady += touch_##n() == &exported;
        REPEAT16(TOUCH)
    }
    for (int i = 0; i < 50; i++)
        report->result = report->result * 31 + zeroed[i];
    report->result = (*OPAQUE(&hook))(report->result);
    report->is_aligned = OPAQUE((uintptr_t)aligned) % 64 == 0;
    return 0;
}

int main(void) {
    pthread_t threads[THREADS];
    struct report reports[THREADS] = {{.id = 0}, {.id = 1}, {.id = 2}, {.id = 3}};
    exported = 7;
    pthread_key_create(&key, leaving);
    pthread_barrier_init(&barrier, 0, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], 0, work, &reports[i]))
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], 0);
    for (int i = 0; i < THREADS; i++) {
        struct report *r = &reports[i];
        printf("thread %d: %08x, at exit %08x, steady %d, aligned %d, own copy %d\n", i, r->result, r->at_exit,
               r->steady, r->is_aligned, r->address != reports[(i + 1) % THREADS].address);
    }
    printf("main still has %u and %u\n", exported, zeroed[0]);
    return 0;
}
