/* Checks that threads blocked in system calls see no EINTR or early wake-up, and return into the functions that made
 * the calls. */
#include "churn.h"
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

struct waiter {
    const char *name;
    uint32_t (*wait)(struct waiter *);
    int pipe[2], disturbed;
    uint32_t result;
    pthread_t thread;
};

static sem_t ready;
static atomic_int released;

static NOINLINE uint32_t in_read(struct waiter *w) {
    char byte = 0;
    sem_post(&ready);
    w->disturbed += read(w->pipe[0], &byte, 1) != 1;
    return churn(0, 16, byte) + 1;
}

static NOINLINE uint32_t in_poll(struct waiter *w) {
    struct pollfd entry = {.fd = w->pipe[0], .events = POLLIN};
    sem_post(&ready);
    w->disturbed += poll(&entry, 1, -1) != 1;
    return churn(16, 16, entry.revents) + 2;
}

static NOINLINE uint32_t in_select(struct waiter *w) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(w->pipe[0], &set);
    sem_post(&ready);
    w->disturbed += select(w->pipe[0] + 1, &set, 0, 0, 0) != 1;
    return churn(32, 16, FD_ISSET(w->pipe[0], &set)) + 3;
}

static NOINLINE uint32_t in_epoll(struct waiter *w) {
    struct epoll_event wanted = {.events = EPOLLIN, .data.u32 = 77}, got = {0};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, w->pipe[0], &wanted);
    sem_post(&ready);
    w->disturbed += epoll_wait(epoll, &got, 1, -1) != 1;
    close(epoll);
    return churn(48, 16, got.data.u32) + 4;
}

static NOINLINE uint32_t in_nanosleep(struct waiter *w) {
    const struct timespec nap = {0, 40000000};
    sem_post(&ready);
    do {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        w->disturbed += nanosleep(&nap, 0) != 0;
        clock_gettime(CLOCK_MONOTONIC, &end);
        w->disturbed += (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec < nap.tv_nsec;
    } while (!atomic_load(&released));
    return churn(64, 16, 0) + 5;
}

static void *run(void *argument) {
    struct waiter *w = argument;
    w->result = w->wait(w);
    w->disturbed += !atomic_load(&released);
    return 0;
}

int main(void) {
    struct waiter waiters[] = {{.name = "read", .wait = in_read},
                               {.name = "poll", .wait = in_poll},
                               {.name = "select", .wait = in_select},
                               {.name = "epoll_wait", .wait = in_epoll},
                               {.name = "nanosleep", .wait = in_nanosleep}};
    enum { COUNT = sizeof waiters / sizeof *waiters };
    sem_init(&ready, 0, 0);
    for (int i = 0; i < COUNT; i++) {
        if (pipe(waiters[i].pipe) || pthread_create(&waiters[i].thread, 0, run, &waiters[i]))
            return 1;
        sem_wait(&ready);
    }
    uint32_t x = 1;
    for (int round = 0; round < 8; round++) {
        usleep(1000); /* Lets the threads settle; no result depends on it. */
        x = churn_all(x);
    }
    atomic_store(&released, 1);
    for (int i = 0; i < COUNT; i++) {
        if (write(waiters[i].pipe[1], "k", 1) != 1)
            return 1;
        pthread_join(waiters[i].thread, 0);
        printf("%s: disturbed %d, result %08x\n", waiters[i].name, waiters[i].disturbed, waiters[i].result);
    }
    printf("main %08x\n", x);
    return 0;
}
