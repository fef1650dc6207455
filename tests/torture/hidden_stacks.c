/* Suspended frames in a program that imports neither makecontext nor swapcontext. */
#include "torture.h"

#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>

enum { COROUTINES = 4, STACK_SIZE = 64 * 1024, ROUNDS = 3 };

static jmp_buf scheduler, suspended[COROUTINES];
static int rounds[COROUTINES];

static void yield(void *state) {
    if (!_setjmp(*(jmp_buf *)state))
        _longjmp(scheduler, 1);
}

static NOINLINE void run_coroutine(int number) {
    for (;; rounds[number]++)
        under((unsigned)number, yield, &suspended[number]);
}

static NOINLINE void start_below(int number) {
    char *volatile gap = alloca((size_t)(number + 1) * STACK_SIZE);
    run_coroutine(number);
    gap[0] = 0;
}

static NOINLINE void resume(int number, void (*start)(int)) {
    if (_setjmp(scheduler))
        return;
    if (start)
        start(number);
    _longjmp(suspended[number], 1);
}

static void schedule(void (*start)(int), void (*between_rounds)(void)) {
    for (int round = 0; round <= ROUNDS; round++) {
        /* The deepest first, so that no start tramples on an earlier coroutine. */
        for (int i = COROUTINES - 1; i >= 0; i--) {
            resume(i, round == 0 ? start : NULL);
            REQUIRE(rounds[i] == round);
        }
        between_rounds();
    }
    memset(rounds, 0, sizeof rounds);
}

static void *run_exercise(void *unused) {
    exercise_all();
    return unused;
}

static void exercise_here_and_elsewhere(void) {
    exercise_all();
    join(start_thread(run_exercise, 0));
}

static void *schedule_carved(void *unused) {
    schedule(start_below, exercise_here_and_elsewhere);
    return unused;
}

/* Their frames lie below the stack pointer, where a scan of the live part of a stack does not look. */
static void carved_coroutines(void) {
    schedule_carved(NULL);
    join(start_thread(schedule_carved, 0));
}

static void start_on_heap(int number) {
    char *stack = malloc(STACK_SIZE);
    REQUIRE(stack);
    __asm__ volatile("mov %0, %%rsp; call *%1; ud2" : : "r"(stack + STACK_SIZE), "r"(run_coroutine), "D"(number));
}

static void switched_in_assembly(void) {
    schedule(start_on_heap, exercise_all);
}

static task *library_yield;

static void run_library_fiber(void) {
    for (; rounds[0] < ROUNDS; rounds[0]++)
        under((unsigned)rounds[0], library_yield, NULL);
}

/* Bodies have been freed by the time that the library arrives. */
static void library_opened_later(void) {
    exercise(0, 32);
    void *library = dlopen("./libfiber.so", RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    void (*create)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, "fiber_create");
    void (*resume_fiber)(void) = (void (*)(void))dlsym(library, "fiber_resume");
    library_yield = (task *)dlsym(library, "fiber_yield");
    create(run_library_fiber);
    for (int round = 0; round <= ROUNDS; round++) {
        resume_fiber();
        REQUIRE(rounds[0] == round);
        exercise_all();
    }
}

static void *open_and_close(void *unused) {
    for (int round = 0; round < 300; round++) {
        void *library = dlopen("./libplain.so", RTLD_NOW);
        REQUIRE(library && dlclose(library) == 0);
        exercise(7 * (unsigned)round, 2);
    }
    return unused;
}

/* A scan of memory reads libraries that another thread is unmapping. */
static void libraries_come_and_go(void) {
    struct churners churners;
    start_churners(&churners);
    join(start_thread(open_and_close, 0));
    stop_churners(&churners);
    exercise_all();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(carved_coroutines), SCENARIO(switched_in_assembly),
                                                SCENARIO(library_opened_later), SCENARIO(libraries_come_and_go)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
