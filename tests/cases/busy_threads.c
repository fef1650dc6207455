/* Checks threads that spin in a function without calling anything, and threads that race to make the same first calls.
 */
#include "churn.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { SPINNERS = 2, RACERS = 4, ROUNDS = 6 };

static atomic_int spinning, released;
static pthread_barrier_t start;

/* The loop keeps `twice` at twice `once`, so the result does not depend on how long it ran. */
#define SPINNER(n)                                                                                                     \
    static NOINLINE uint32_t spin_##n(uint32_t seed) {                                                                 \
        volatile uint32_t once = 0, twice = 0;                                                                         \
        atomic_fetch_add(&spinning, 1);                                                                                \
        while (!atomic_load_explicit(&released, memory_order_acquire)) {                                               \
            once += 3 + n;                                                                                             \
            twice += 6 + 2 * n;                                                                                        \
        }                                                                                                              \
        return twice - 2 * once + seed * (1000 + n);                                                                   \
    }                                                                                                                  \
    static void *spinner_##n(void *result) {                                                                           \
        *(uint32_t *)result = churn(64 * n, 64, spin_##n(churn_salt));                                                 \
        return 0;                                                                                                      \
    }
SPINNER(0)
SPINNER(1)

static void *racer(void *argument) {
    uint32_t *x = argument;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&start);
        /* All take the same path in even rounds, and each its own in odd ones. */
        *x = round % 2 ? churn(*x % CHURN_COUNT, CHURN_COUNT, *x) : churn_all(*x);
    }
    return 0;
}

int main(void) {
    pthread_t spinners[SPINNERS], racers[RACERS];
    uint32_t spun[SPINNERS], raced[RACERS] = {1, 2, 3, 4};
    pthread_barrier_init(&start, 0, RACERS);
    if (pthread_create(&spinners[0], 0, spinner_0, &spun[0]) || pthread_create(&spinners[1], 0, spinner_1, &spun[1]))
        return 1;
    while (atomic_load(&spinning) < SPINNERS)
        sched_yield();
    uint32_t x = churn_all(0);
    for (int i = 0; i < RACERS; i++)
        if (pthread_create(&racers[i], 0, racer, &raced[i]))
            return 1;
    for (int i = 0; i < RACERS; i++)
        pthread_join(racers[i], 0);
    atomic_store(&released, 1);
    for (int i = 0; i < SPINNERS; i++)
        pthread_join(spinners[i], 0);
    printf("main %08x\n", x);
    printf("racers %08x %08x %08x %08x\n", raced[0], raced[1], raced[2], raced[3]);
    printf("spinners %08x %08x\n", spun[0], spun[1]);
    return 0;
}
