/* Fibers made with makecontext, which are switched by longjmp or move between threads. */
#include "torture.h"

#include <setjmp.h>
#include <ucontext.h>

enum { FIBERS = 8, STACK_SIZE = 64 * 1024, ROUNDS = 4 };

static struct fiber {
    ucontext_t context, *caller;
    jmp_buf suspended, resumer;
    int rounds;
} fibers[FIBERS];

static void create(int number, void (*run)(int)) {
    ucontext_t *context = &fibers[number].context;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    REQUIRE(context->uc_stack.ss_sp);
    makecontext(context, (void (*)(void))run, 1, number);
}

static void jump_out(void *argument) {
    struct fiber *fiber = argument;
    exercise(16 * (unsigned)(fiber - fibers), 16);
    if (!_setjmp(fiber->suspended))
        _longjmp(fiber->resumer, 1);
}

static void run_jumping(int number) {
    for (;; fibers[number].rounds++)
        under((unsigned)number, jump_out, &fibers[number]);
}

static NOINLINE void jump_in(struct fiber *fiber, bool started) {
    if (_setjmp(fiber->resumer))
        return;
    if (started)
        _longjmp(fiber->suspended, 1);
    setcontext(&fiber->context);
}

static void switched_by_longjmp(void) {
    for (int round = 0; round <= ROUNDS; round++) {
        for (int i = 0; i < FIBERS; i++) {
            if (round == 0)
                create(i, run_jumping);
            jump_in(&fibers[i], round > 0);
            REQUIRE(fibers[i].rounds == round);
        }
        exercise(0, CHURN_COUNT);
    }
}

static void swap_out(void *argument) {
    struct fiber *fiber = argument;
    exercise(16 * (unsigned)(fiber - fibers) + (unsigned)fiber->rounds, 4);
    swapcontext(&fiber->context, fiber->caller);
}

static void run_swapping(int number) {
    for (;; fibers[number].rounds++)
        under((unsigned)number, swap_out, &fibers[number]);
}

static void swap_in(void *argument) {
    struct fiber *fiber = argument;
    ucontext_t here;
    fiber->caller = &here;
    swapcontext(&here, &fiber->context);
}

enum { WORKERS = 3, PASSES = 12 };
static sem_t turns[WORKERS][FIBERS];

/* Each fiber passes round the workers, so that it can leave one that is yet to be checked for one that has been. */
static void *worker(void *argument) {
    uintptr_t self = (uintptr_t)argument;
    for (int pass = 0; pass < PASSES; pass++)
        for (int i = 0; i < FIBERS; i++) {
            await(&turns[self][i]);
            under(FIBERS + (unsigned)self, swap_in, &fibers[i]);
            sem_post(&turns[(self + 1) % WORKERS][i]);
        }
    return NULL;
}

static void moving_between_threads(void) {
    pthread_t workers[WORKERS];
    for (int i = 0; i < FIBERS; i++) {
        create(i, run_swapping);
        for (int w = 0; w < WORKERS; w++)
            sem_init(&turns[w][i], 0, w == 0);
    }
    for (uintptr_t w = 0; w < WORKERS; w++)
        workers[w] = start_thread(worker, w);
    for (int w = 0; w < WORKERS; w++)
        join(workers[w]);
    exercise_all();
    for (int i = 0; i < FIBERS; i++) {
        swap_in(&fibers[i]);
        REQUIRE(fibers[i].rounds == WORKERS * PASSES);
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(switched_by_longjmp), SCENARIO(moving_between_threads)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
