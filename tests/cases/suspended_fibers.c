/* Checks that suspended ucontext fibers, on heap, mapped and static stacks, resume in functions that no thread was
 * running. */
#include "churn.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { FIBERS = 8, STACK = 64 * 1024, ROUNDS = 4 };

static ucontext_t scheduler, fibers[FIBERS];
static uint32_t results[FIBERS];
static int finished;
static _Alignas(16) char static_stacks[2][STACK];

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t inner_##n(uint32_t x) {                                                                   \
        results[n] = x = churn(16 * n, 16, x);                                                                         \
        swapcontext(&fibers[n], &scheduler);                                                                           \
        return x * (2 * n + 3) + 1;                                                                                    \
    }                                                                                                                  \
    static NOINLINE uint32_t outer_##n(uint32_t x) {                                                                   \
        for (int round = 0; round < ROUNDS; round++)                                                                   \
            x ^= inner_##n(x + round) >> (n + 1);                                                                      \
        return x;                                                                                                      \
    }                                                                                                                  \
    static void fiber_##n(void) {                                                                                      \
        results[n] = outer_##n(results[n]) + n;                                                                        \
        finished++;                                                                                                    \
    }
REPEAT8(DEFINE)

/* While a fiber runs, this function is suspended in its turn. */
static NOINLINE uint32_t resume(int i, uint32_t x) {
    swapcontext(&scheduler, &fibers[i]);
    return x * 31 + results[i];
}

static NOINLINE void create(int i, void (*entry)(void)) {
    void *stack = i < 2   ? static_stacks[i]
                  : i < 5 ? malloc(STACK)
                          : mmap(0, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!stack || stack == MAP_FAILED)
        exit(1);
    fibers[i].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], entry, 0);
}

int main(void) {
#define CREATE(n)                                                                                                      \
    getcontext(&fibers[n]);                                                                                            \
    create(n, fiber_##n);
    REPEAT8(CREATE)
    uint32_t x = 1;
    for (int round = 0; round <= ROUNDS; round++) {
        x = churn_all(x);
        for (int i = 0; i < FIBERS; i++)
            x = resume((3 * i + round) % FIBERS, x);
        printf("round %d: %08x, finished %d\n", round, x, finished);
    }
    return 0;
}
