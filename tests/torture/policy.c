/* Patterns of calls for the budget and the idle time to cope with. The tests judge the statistics. */
#include "torture.h"

/* A function of a given size, whatever the compiler. */
#define SIZED(name, n, size)                                                                                           \
    static NOINLINE uint32_t name##_##n(uint32_t x) {                                                                  \
        __asm__ volatile("jmp 1f; .fill " #size ", 1, 0x90; 1:");                                                      \
        return x + churn_salt + 0##n;                                                                                  \
    }
#define OCTAL8(M, n) M(n##0) M(n##1) M(n##2) M(n##3) M(n##4) M(n##5) M(n##6) M(n##7)
#define OCTAL64(M)                                                                                                     \
    OCTAL8(M, 0) OCTAL8(M, 1) OCTAL8(M, 2) OCTAL8(M, 3) OCTAL8(M, 4) OCTAL8(M, 5) OCTAL8(M, 6) OCTAL8(M, 7)
#define SMALL(n) SIZED(small, n, 64)
#define LARGE(n) SIZED(large, n, 4000)
#define SMALL_ADDRESS(n) small_##n,
#define LARGE_ADDRESS(n) large_##n,

OCTAL64(SMALL)
OCTAL64(LARGE)
SIZED(giant, 0, 300000)

typedef uint32_t sized(uint32_t x);
static sized *const smalls[] = {OCTAL64(SMALL_ADDRESS)}, *const larges[] = {OCTAL64(LARGE_ADDRESS)};

static void call(sized *const *family, unsigned number) {
    REQUIRE(OPAQUE(family[number])(1) == 1 + churn_salt + number);
}

static void larger_than_budget(void) {
    for (int round = 0; round < 3; round++) {
        REQUIRE(giant_0(1) == 1 + churn_salt);
        exercise_all();
    }
}

static void large_working_set(void) {
    for (unsigned i = 0; i < 2000 * COUNT(larges); i++)
        call(larges, i % COUNT(larges));
}

/* Small methods that stay hot, each first called between two large ones that go cold: one to a page, if none moves. */
static void fragmented_zone(void) {
    for (unsigned i = 0; i < COUNT(smalls); i++) {
        call(smalls, i);
        call(larges, i);
    }
    for (unsigned i = 0; i < 100 * COUNT(smalls); i++) {
        call(smalls, i % COUNT(smalls));
        if (i % COUNT(smalls) == 0)
            usleep(10000);
    }
}

static void sleep_a_second(void *unused) {
    (void)unused;
    REQUIRE(sleep(1) == 0);
}

static void goes_idle(void) {
    for (unsigned i = 0; i < COUNT(larges); i++)
        call(larges, i);
    under(0, sleep_a_second, NULL);
    call(larges, 0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(larger_than_budget), SCENARIO(large_working_set),
                                                SCENARIO(fragmented_zone), SCENARIO(goes_idle)};
    return run_scenario(argc, argv, scenarios, COUNT(scenarios));
}
