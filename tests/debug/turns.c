/* Two methods of one size that compute in turn. Under THAW_STRESS each takes the other's address. */
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 4, TURN_TIME = CLOCKS_PER_SEC / 50 };

#define BURN(name)                                                                                                     \
    __attribute__((noinline)) void name(void) {                                                                        \
        for (clock_t end = clock() + TURN_TIME; clock() < end;)                                                        \
            for (volatile int i = 0; i < 100000; i++) {                                                                \
            }                                                                                                          \
    }

BURN(ping)
BURN(pong)
BURN(in_child)

int main(void) {
    for (int turn = 0; turn < TURNS; turn++) {
        ping();
        pong();
    }
    if (!fork())
        in_child();
    wait(NULL);
}
