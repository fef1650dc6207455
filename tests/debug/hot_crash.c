/* Crashes in code that a tier has compiled, beneath a loop that has moved there. "at: NAME" marks a line. */
#include <stdlib.h>

enum { LAST_TURN = 10000000 };

long step(long turn);

#ifdef OTHER_FILE
int *volatile nowhere;

long step(long turn) {
    if (turn == LAST_TURN)
        *nowhere = 1; /* at: store */
    return turn * 3;
}
#else
__attribute__((noinline)) static long work(long turn) {
    return step(turn) + 1; /* at: step */
}

__attribute__((noinline)) static long spin(void) {
    long sum = 0;
    for (long turn = 0; turn <= LAST_TURN; turn++)
        sum += work(turn); /* at: work */
    return sum;
}

int main(void) {
    exit((int)spin()); /* at: spin */
}
#endif
