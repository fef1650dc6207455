/* Checks that threads which block every signal keep that mask, make progress and are sent no signal but the program's
 * own. */
#include "churn.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

struct report {
    uint32_t (*wait)(void);
    uint32_t result;
    int mask_changes, pending;
    pthread_t thread;
};

static sem_t ready, wake;
static atomic_int released;
static sigset_t everything;
static int received;

static NOINLINE uint32_t spins(void) {
    sem_post(&ready);
    while (!atomic_load(&released)) {
    }
    return churn(0, 32, 1) + 1;
}

static NOINLINE uint32_t sleeps(void) {
    sem_post(&ready);
    int status = sem_wait(&wake);
    return churn(32, 32, status) + 2;
}

static NOINLINE uint32_t waits_for_any_signal(void) {
    sem_post(&ready);
    received = sigwaitinfo(&everything, 0);
    return churn(64, 32, received) + 3;
}

static NOINLINE uint32_t computes(void) {
    sem_post(&ready);
    return churn_all(churn_all(churn_all(4))) + 4;
}

static void *run(void *argument) {
    struct report *report = argument;
    sigset_t before, after, pending;
    pthread_sigmask(SIG_SETMASK, 0, &before);
    report->result = report->wait();
    pthread_sigmask(SIG_SETMASK, 0, &after);
    sigpending(&pending);
    for (int number = 1; number <= SIGRTMAX; number++) {
        report->mask_changes += sigismember(&before, number) != sigismember(&after, number);
        report->pending += sigismember(&pending, number) == 1;
    }
    return 0;
}

int main(void) {
    struct report reports[] = {{.wait = waits_for_any_signal}, {.wait = sleeps}, {.wait = spins}, {.wait = computes}};
    sigfillset(&everything);
    pthread_sigmask(SIG_SETMASK, &everything, 0);
    sem_init(&ready, 0, 0);
    sem_init(&wake, 0, 0);
    for (int i = 0; i < 4; i++) {
        if (pthread_create(&reports[i].thread, 0, run, &reports[i]))
            return 1;
        sem_wait(&ready);
    }
    uint32_t x = 1;
    for (int round = 0; round < 4; round++)
        x = churn_all(x);
    atomic_store(&released, 1);
    sem_post(&wake);
    pthread_kill(reports[0].thread, SIGUSR2);
    for (int i = 0; i < 4; i++) {
        pthread_join(reports[i].thread, 0);
        printf("thread %d: %08x, mask changes %d, pending %d\n", i, reports[i].result, reports[i].mask_changes,
               reports[i].pending);
    }
    printf("received SIGUSR2 %d, main %08x\n", received == SIGUSR2, x);
    return 0;
}
