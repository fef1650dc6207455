/* Checks that a function interrupted by a signal resumes after nested handlers on an alternate stack have made first
 * calls. */
#include "churn.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { ALTERNATE = 128 * 1024 };

static atomic_uint state, on_alternate, spinning, handled;
static atomic_uintptr_t alternate_base;

static NOINLINE void check_stack(void) {
    volatile char here = 0;
    on_alternate += (uintptr_t)&here - alternate_base < ALTERNATE;
}

static void inner_handler(int number) {
    check_stack();
    state = churn_all(state) + (number == SIGUSR2);
}

static void outer_handler(int number, siginfo_t *info, void *context) {
    check_stack();
    state = churn(0, 32, state);
    raise(SIGUSR2);
    state = churn(32, 32, state) + (info->si_signo == number && context);
    handled++;
}

/* While the handlers run, only the saved registers refer to the spinning function, and only the
   ordinary stack to its caller. */
#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t spin_##n(uint32_t x) {                                                                    \
        spinning = n + 1;                                                                                              \
        while (handled == n) {                                                                                         \
        }                                                                                                              \
        return x * (2 * n + 3) + state;                                                                                \
    }                                                                                                                  \
    static NOINLINE uint32_t caller_##n(uint32_t x) {                                                                  \
        return churn(32 * n, 8, spin_##n(x)) + n;                                                                      \
    }
REPEAT4(DEFINE)

static void *interrupt(void *target) {
    for (unsigned n = 1; n <= 4; n++) {
        while (spinning != n)
            sched_yield();
        pthread_kill(*(pthread_t *)target, SIGUSR1);
    }
    return 0;
}

int main(void) {
    stack_t stack = {.ss_sp = malloc(ALTERNATE), .ss_size = ALTERNATE};
    struct sigaction outer = {.sa_sigaction = outer_handler, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    struct sigaction inner = {.sa_handler = inner_handler, .sa_flags = SA_ONSTACK};
    alternate_base = (uintptr_t)stack.ss_sp;
    if (!stack.ss_sp || sigaltstack(&stack, 0) || sigaction(SIGUSR1, &outer, 0) || sigaction(SIGUSR2, &inner, 0))
        return 1;
    pthread_t self = pthread_self(), thread;
    if (pthread_create(&thread, 0, interrupt, &self))
        return 1;
    uint32_t x = churn_salt;
#define CALL(n)                                                                                                        \
    x = caller_##n(x);                                                                                                 \
    printf("resumed %d: %08x, handlers on the alternate stack %u\n", n, x, (unsigned)on_alternate);
    REPEAT4(CALL)
    pthread_join(thread, 0);

    stack_t off = {.ss_flags = SS_DISABLE}, old;
    sigaltstack(&off, &old);
    printf("alternate stack unchanged %d\n", old.ss_sp == stack.ss_sp && old.ss_size == stack.ss_size);
    free(stack.ss_sp);
    return 0;
}
