/* A master and a worker that do nothing. The worker prints its id, and both end with the standard input. */
#include <stdio.h>
#include <unistd.h>

int main(void) {
    if (!fork())
        dprintf(STDOUT_FILENO, "%d\n", getpid());
    return getchar() != EOF;
}
