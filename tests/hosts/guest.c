/* The module that the hosts load. Each method leaves a thread or a fiber inside it in another way, and returns 42. */
#include <string.h>

static volatile long answer = 42;
static char ballast[256 << 10];

long idle(void) {
    return answer;
}

/* Makes the module a quarter of a megabyte of garbage. */
long fill(void) {
    memset(ballast, (int)answer, sizeof ballast);
    return ballast[answer];
}

long call(void (*inner)(void)) {
    inner();
    return answer;
}

/* Leaves no word on the stack: only the PC tells. */
long spin(volatile int *gate) {
    for (*gate = 1; *gate == 1;)
        continue;
    return answer;
}

long lend(long (*use)(const volatile long *), int unused) {
    (void)unused;
    return use(&answer);
}

/* The compiler cannot see whose data this is, so the call stays a jump. */
long lend_unseen(long (*use)(const volatile long *)) {
    static const volatile long *volatile hidden = &answer;
    return use(hidden);
}
