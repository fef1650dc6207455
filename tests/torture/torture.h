/*
 * What the torture programs share. Each is a set of scenarios that check themselves, chosen by the first argument.
 *
 * A scenario leaves frames in a place that is hard to find, with under(), and then calls exercise() so that bodies are
 * freed and their space is reused. A body that was freed too soon traps or gives a wrong answer when its frame resumes.
 */
#ifndef TORTURE_H
#define TORTURE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "../cases/churn.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHARED __attribute__((unused)) static
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define ADD(variable, amount) __atomic_add_fetch(&(variable), amount, __ATOMIC_SEQ_CST)

#define TEXT_OF(x) #x
#define LINE_TEXT(x) TEXT_OF(x)
/* Safe in a signal handler and in a vfork child. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__ ":" LINE_TEXT(__LINE__) ": not " #condition "\n"))

__attribute__((noreturn)) SHARED void give_up(const char *message) {
    _exit(write(STDERR_FILENO, message, strlen(message)) < 0 ? 2 : 1);
}

/* What churn() must return, worked out without calling its pieces. */
SHARED uint32_t churn_model(unsigned first, unsigned count, uint32_t x) {
#define STEPS(row, column, steps) steps,
    static const unsigned short steps[CHURN_COUNT] = {CHURN_PIECES(STEPS)};
    for (unsigned i = 0; i < count; i++) {
        unsigned piece = (first + i) % CHURN_COUNT;
        x += churn_salt;
        for (unsigned k = piece; k < piece + steps[piece]; k++) {
            CHURN_1(k)
        }
        x += piece;
    }
    return x;
}

/* Calls `count` functions and checks their answer. */
SHARED NOINLINE void exercise(unsigned first, unsigned count) {
    REQUIRE(churn(first, count, first) == churn_model(first, count, first));
}

SHARED void exercise_all(void) {
    exercise(0, 2 * CHURN_COUNT);
}

typedef void task(void *argument);

#define HOLDER(n)                                                                                                      \
    static NOINLINE uint32_t holder_##n(task *inner, void *argument) {                                                 \
        inner(argument);                                                                                               \
        return churn_salt * (2 * n + 3);                                                                               \
    }
#define HOLDER_ADDRESS(n) holder_##n,
REPEAT16(HOLDER)

enum { HOLDERS = 16 };

/* Runs `inner` below a frame of holder `n`: a function that nothing else keeps resident. */
SHARED void under(unsigned n, task *inner, void *argument) {
    static uint32_t (*const holders[HOLDERS])(task *, void *) = { REPEAT16(HOLDER_ADDRESS) };
    n %= HOLDERS;
    REQUIRE(OPAQUE(holders[n])(inner, argument) == churn_salt * (2 * n + 3));
}

SHARED pthread_t start_thread(void *(*run)(void *), uintptr_t number) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, (void *)number) == 0);
    return thread;
}

SHARED void *join(pthread_t thread) {
    void *result;
    REQUIRE(pthread_join(thread, &result) == 0);
    return result;
}

SHARED void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        REQUIRE(errno == EINTR);
}

SHARED void reap(pid_t child) {
    int status;
    REQUIRE(child > 0);
    while (waitpid(child, &status, 0) != child)
        REQUIRE(errno == EINTR);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

SHARED void on_signal(int number, void (*handler)(int), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = handler;
    action.sa_flags = flags;
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

/* Threads that page bodies in and out until they are stopped. */
struct churners {
    pthread_t threads[2];
    int stop;
};

SHARED void *run_churner(void *churners) {
    for (unsigned first = (unsigned)gettid(); !LOAD(((struct churners *)churners)->stop); first += 7)
        exercise(first, 8);
    return NULL;
}

SHARED void start_churners(struct churners *churners) {
    churners->stop = 0;
    for (size_t i = 0; i < COUNT(churners->threads); i++)
        churners->threads[i] = start_thread(run_churner, (uintptr_t)churners);
}

SHARED void stop_churners(struct churners *churners) {
    ADD(churners->stop, 1);
    for (size_t i = 0; i < COUNT(churners->threads); i++)
        join(churners->threads[i]);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) {#name, name}

/* A scenario that ends by pthread_exit() calls this itself. */
SHARED void report_success(void) {
    REQUIRE(puts("survived") >= 0);
}

SHARED int run_scenario(int argc, char **argv, const struct scenario *scenarios, size_t count) {
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            report_success();
            return 0;
        }
    give_up("no such scenario\n");
}

#endif
