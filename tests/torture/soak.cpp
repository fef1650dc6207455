/*
 * Threads, signal handlers, throws and forks at once, for as many seconds as the argument says. Prints the process's
 * anonymous KiB twenty times on the way. scripts/soak runs and judges it.
 */
#include "torture.h"

#include <ctime>

namespace {

constexpr unsigned SAMPLES = 20, ALTERNATE_SIZE = 64 * 1024;

int stop;
unsigned handlers, throws, children, threads;

void exercise_some(void *seed) {
    exercise(rand_r(static_cast<unsigned *>(seed)), 6);
}

void handle(int) {
    int saved = errno;
    unsigned seed = LOAD(handlers);
    under(seed, exercise_some, &seed);
    ADD(handlers, 1);
    errno = saved;
}

void exercise_and_throw(void *seed) {
    exercise_some(seed);
    throw *static_cast<unsigned *>(seed);
}

void throw_once(void *seed) {
    try {
        under(*static_cast<unsigned *>(seed) >> 8, exercise_and_throw, seed);
        REQUIRE(false);
    } catch (unsigned thrown) {
        REQUIRE(thrown == *static_cast<unsigned *>(seed));
        ADD(throws, 1);
    }
}

void nap(void *seed) {
    exercise_some(seed);
    usleep(rand_r(static_cast<unsigned *>(seed)) % 2000);
}

void fork_once(void *seed) {
    pid_t child = ADD(children, 1) % 2 ? fork() : _Fork();
    exercise_some(seed);
    if (child == 0)
        _exit(0);
    reap(child);
    usleep(20000);
}

void *live_briefly(void *seed) {
    under(ADD(threads, 1), nap, seed);
    return nullptr;
}

void spawn_once(void *seed) {
    join(start_thread(live_briefly, reinterpret_cast<uintptr_t>(seed)));
}

/* Every other worker takes its signals on an alternate stack. */
template <task *Work> void *repeat(void *number) {
    char alternate[ALTERNATE_SIZE];
    unsigned seed = static_cast<unsigned>(reinterpret_cast<uintptr_t>(number));
    stack_t stack = {alternate, seed % 2 ? SS_DISABLE : 0, sizeof alternate};
    REQUIRE(sigaltstack(&stack, nullptr) == 0);
    while (!LOAD(stop))
        under(rand_r(&seed), Work, &seed);
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
    return nullptr;
}

void print_resident() {
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    REQUIRE(file);
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0)
            printf("resident %ld\n", strtol(strchr(line, ':') + 1, nullptr, 10));
    fclose(file);
    fflush(stdout);
}

bool all_have_happened() {
    return LOAD(handlers) && LOAD(throws) && LOAD(children) && LOAD(threads);
}

double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    double start = now(), seconds = strtod(argv[1], nullptr);
    on_signal(SIGUSR1, handle, SA_RESTART | SA_ONSTACK);
    pthread_t workers[] = {start_thread(repeat<exercise_some>, 0), start_thread(repeat<throw_once>, 1),
                           start_thread(repeat<nap>, 2), start_thread(repeat<fork_once>, 3),
                           start_thread(repeat<spawn_once>, 4)};
    for (unsigned sample = 1, turn = 0; sample <= SAMPLES; sample++) {
        /* One signal at a time, or on a slow machine the workers would never leave their handlers. */
        for (; now() < start + seconds * sample / SAMPLES || !all_have_happened(); usleep(1000))
            if (LOAD(handlers) == turn)
                pthread_kill(workers[turn++ % COUNT(workers)], SIGUSR1);
        print_resident();
    }
    ADD(stop, 1);
    for (pthread_t worker : workers)
        join(worker);
    printf("%u handlers, %u throws, %u children, %u threads\n", handlers, throws, children, threads);
    return 0;
}
