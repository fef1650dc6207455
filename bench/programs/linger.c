/* Preloaded into a program. Stops it at exit, so that its memory can be read while others like it are alive. */
#include <signal.h>

__attribute__((destructor)) static void linger(void) {
    raise(SIGSTOP);
}
