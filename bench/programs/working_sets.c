/* 1,024 methods of about 1 KiB, called by busy threads a few at a time ("phases") or all in turn ("loop"). */
#include "probe.h"

#include <pthread.h>
#include <stdint.h>

enum { METHODS = 1024, THREADS = 4, PHASES = 16, LAPS = 2, LOOP_ROUNDS = 5000 };
static const double phase_seconds = 0.05;

/* clang-format off */
#define STEP(k) x = (x ^ (x >> (7 + (k) % 11))) * (2654435761u + 2 * (k));
#define STEP4(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3)
#define STEP16(k) STEP4(k) STEP4(k + 4) STEP4(k + 8) STEP4(k + 12)
#define STEP80(k) STEP16(k) STEP16(k + 16) STEP16(k + 32) STEP16(k + 48) STEP16(k + 64)
#define EACH4(M, n) M(n##0) M(n##1) M(n##2) M(n##3)
#define EACH16(M, n) EACH4(M, n##0) EACH4(M, n##1) EACH4(M, n##2) EACH4(M, n##3)
#define EACH64(M, n) EACH16(M, n##0) EACH16(M, n##1) EACH16(M, n##2) EACH16(M, n##3)
#define EACH256(M, n) EACH64(M, n##0) EACH64(M, n##1) EACH64(M, n##2) EACH64(M, n##3)
#define EACH(M) EACH256(M, 10) EACH256(M, 11) EACH256(M, 12) EACH256(M, 13)
#define DEFINE(n) static uint32_t method_##n(uint32_t x) { STEP80(n) return x; }
#define ADDRESS(n) method_##n,
EACH(DEFINE)
static uint32_t (*const volatile methods[METHODS])(uint32_t) = {EACH(ADDRESS)};
/* clang-format on */

static double start;

static void *run_phases(void *unused) {
    for (uint32_t x = 1, call = 0;; call++) {
        unsigned phase = (unsigned)((seconds() - start) / phase_seconds);
        if (phase >= LAPS * PHASES)
            return unused;
        x = methods[phase % PHASES * (METHODS / PHASES) + call % (METHODS / PHASES)](x);
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "loop") == 0) {
        for (uint32_t x = 1, call = 0; call < LOOP_ROUNDS * METHODS; call++)
            x = methods[call % METHODS](x);
        return 0;
    }
    pthread_t threads[THREADS];
    start = seconds();
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run_phases, NULL) != 0)
            errx(1, "cannot start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
