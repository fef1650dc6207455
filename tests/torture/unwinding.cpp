/* Every way of unwinding a stack, while other threads change the unwind table. */
#include "torture.h"

#include <exception>
#include <execinfo.h>

namespace {

enum { DEPTH = 6, ROUNDS = 60 };

thread_local unsigned first_holder;
unsigned destroyed;
sem_t parked;

/* Its destructor pages bodies in and out in the middle of unwinding. */
struct Guard {
    ~Guard() {
        exercise(11 * ADD(destroyed, 1), 2);
    }
};

struct Descent {
    unsigned left;
    void (*bottom)();
};

void descend(void *argument) {
    Descent next = *static_cast<Descent *>(argument);
    Guard guard;
    if (next.left-- == 0)
        next.bottom();
    else
        under(first_holder + next.left, descend, &next);
}

void at_depth(unsigned round, void (*bottom)()) {
    Descent descent = {DEPTH - 1, bottom};
    first_holder = round;
    descend(&descent);
}

template <void (*Round)(unsigned)> void during_churn() {
    churners others;
    start_churners(&others);
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned before = LOAD(destroyed);
        Round(round);
        REQUIRE(LOAD(destroyed) == before + DEPTH);
    }
    stop_churners(&others);
}

void throw_and_rethrow(unsigned round) {
    std::exception_ptr caught;
    try {
        try {
            at_depth(round, [] { throw first_holder; });
        } catch (unsigned) {
            exercise(round, 4);
            throw;
        }
    } catch (...) {
        caught = std::current_exception();
    }
    try {
        REQUIRE(caught);
        std::rethrow_exception(caught);
    } catch (unsigned thrown) {
        REQUIRE(thrown == round);
    }
}

template <void (*Bottom)()> void *run_at_depth(void *round) {
    at_depth(static_cast<unsigned>(reinterpret_cast<uintptr_t>(round)), Bottom);
    return nullptr;
}

void wait_for_cancellation() {
    sem_post(&parked);
    for (;;)
        pause();
}

void cancel(unsigned round) {
    pthread_t thread = start_thread(run_at_depth<wait_for_cancellation>, round);
    await(&parked);
    exercise(round, 4);
    pthread_cancel(thread);
    REQUIRE(join(thread) == PTHREAD_CANCELED);
}

void exit_thread() {
    pthread_exit(&parked);
}

void leave(unsigned round) {
    REQUIRE(join(start_thread(run_at_depth<exit_thread>, round)) == &parked);
}

void count_frames() {
    static int expected;
    void *frames[128];
    int count = backtrace(frames, COUNT(frames));
    expected = expected ? expected : count;
    REQUIRE(count == expected && count > 2 * DEPTH);
}

void trace(unsigned round) {
    at_depth(round, count_frames);
}

/* Cancelled at any instruction, in a stub or the trampoline too, it must leave the pager usable. */
void *churn_until_cancelled(void *unused) {
    sem_post(&parked);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    for (uint32_t x = 0; OPAQUE(true);)
        x = churn(x, 8, x);
    return unused;
}

void asynchronous_cancellation() {
    for (unsigned round = 0; round < ROUNDS; round++) {
        pthread_t thread = start_thread(churn_until_cancelled, 0);
        await(&parked);
        exercise(round, 1 + round % 8);
        pthread_cancel(thread);
        REQUIRE(join(thread) == PTHREAD_CANCELED);
    }
}

[[noreturn]] NOINLINE void exercise_and_throw() {
    exercise(0, 24);
    throw 1;
}

/* The call is the last instruction, so its return address lies past the body. Every size from one granule to the next
 * is tried, so that in one of them the address is the start of a neighbour. */
template <int Padding> NOINLINE void end_in_call() {
    __asm__ volatile(".fill %c0, 1, 0x90" : : "i"(Padding));
    exercise_and_throw();
}

template <int Padding> void call_as_last_instruction() {
    try {
        OPAQUE (&end_in_call<Padding>)();
        REQUIRE(false);
    } catch (int) {
        if constexpr (Padding > 0)
            call_as_last_instruction<Padding - 1>();
    }
}

} // namespace

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        {"throws", during_churn<throw_and_rethrow>},
        {"cancellation", during_churn<cancel>},
        {"thread_exit", during_churn<leave>},
        {"backtraces", during_churn<trace>},
        {"call_as_last_instruction", call_as_last_instruction<63>},
        SCENARIO(asynchronous_cancellation),
    };
    sem_init(&parked, 0, 0);
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
