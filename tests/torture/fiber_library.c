/* A native library with one fiber, for a program that shows no sign of stack switching until it opens this. */
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_SIZE = 64 * 1024 };

static ucontext_t caller, fiber;

void fiber_create(void (*run)(void)) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    fiber.uc_link = &caller;
    makecontext(&fiber, run, 0);
}

void fiber_resume(void) {
    swapcontext(&caller, &fiber);
}

void fiber_yield(void *unused) {
    (void)unused;
    swapcontext(&fiber, &caller);
}
