/* Checks that pthread_exit and cancellation run every cleanup handler, and that a pending cancellation waits for a
 * cancellation point. */
#include "churn.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum ending { EXITS, CANCELLED_IN_READ, CANCELLED_WHILE_COMPUTING, ENDINGS };

struct compilation {
    enum ending ending;
    uint32_t state;
    int order, computed;
};

static sem_t ready;
static atomic_int cancel_sent;
static int silent_pipe[2];

static NOINLINE void end(struct compilation *job) {
    char byte;
    sem_post(&ready);
    switch (job->ending) {
    case EXITS:
        job->state = churn_all(job->state);
        pthread_exit(job);
    case CANCELLED_IN_READ:
        job->computed = (int)read(silent_pipe[0], &byte, 1);
        break;
    default:
        while (!atomic_load(&cancel_sent)) {
        }
        /* None of these calls is a cancellation point, so all of them must finish. */
        job->state = churn_all(job->state);
        job->computed = 1;
        pthread_testcancel();
    }
}

#define LEVEL(n, inner)                                                                                                \
    static NOINLINE void cleanup_##n(void *argument) {                                                                 \
        struct compilation *job = argument;                                                                            \
        job->state = churn(24 * n, 24, job->state);                                                                    \
        job->order = job->order * 10 + n;                                                                              \
    }                                                                                                                  \
    static NOINLINE void level_##n(struct compilation *job) {                                                          \
        pthread_cleanup_push(cleanup_##n, job);                                                                        \
        inner(job);                                                                                                    \
        pthread_cleanup_pop(0);                                                                                        \
        job->order = -1;                                                                                               \
    }
LEVEL(1, end)
LEVEL(2, level_1)
LEVEL(3, level_2)
LEVEL(4, level_3)
LEVEL(5, level_4)

static void *run(void *job) {
    level_5(job);
    return 0;
}

int main(void) {
    static const char *const names[] = {"exit", "cancel in read", "cancel while computing"};
    if (pipe(silent_pipe) || sem_init(&ready, 0, 0))
        return 1;
    for (int round = 0; round < 2 * ENDINGS; round++) {
        struct compilation job = {.ending = round % ENDINGS, .state = round};
        pthread_t thread;
        void *result;
        atomic_store(&cancel_sent, 0);
        if (pthread_create(&thread, 0, run, &job))
            return 1;
        sem_wait(&ready);
        uint32_t meanwhile = churn_all(round);
        if (job.ending != EXITS)
            pthread_cancel(thread);
        atomic_store(&cancel_sent, 1);
        pthread_join(thread, &result);
        printf("%s: %s, cleanups %d, computed %d, %08x %08x\n", names[job.ending],
               result == PTHREAD_CANCELED ? "cancelled"
               : result == &job           ? "exited"
                                          : "returned",
               job.order, job.computed, job.state, meanwhile);
    }
    return 0;
}
