/* Checks that first calls work after every spare descriptor is closed, when their numbers are reused, and when no more
 * can be opened. */
#define _GNU_SOURCE
#include "churn.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FIRST = 3, PIPES = 12, LIMIT = FIRST + 2 * PIPES };

static NOINLINE int count_open(void) {
    int count = 0;
    for (int descriptor = FIRST; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

int main(void) {
    uint32_t x = churn(0, 16, 1);
    closefrom(FIRST);
    x = churn(16, 32, x);
    printf("closed: %08x, open %d\n", x, count_open());

    int pipes[PIPES][2];
    for (int i = 0; i < PIPES; i++) {
        char byte = (char)('a' + i);
        if (pipe2(pipes[i], O_NONBLOCK) || write(pipes[i][1], &byte, 1) != 1)
            return 1;
    }
    x = churn(48, 32, x);
    printf("reused: %08x\n", x);

    struct rlimit original, tight;
    getrlimit(RLIMIT_NOFILE, &original);
    tight = (struct rlimit){.rlim_cur = LIMIT, .rlim_max = original.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &tight))
        return 1;
    while (dup(STDOUT_FILENO) >= 0) {
    }
    x = churn_all(churn(80, 48, x));
    printf("exhausted: %08x, open %d\n", x, count_open());
    setrlimit(RLIMIT_NOFILE, &original);

    int intact = 0;
    for (int i = 0; i < PIPES; i++) {
        char bytes[8];
        intact += read(pipes[i][0], bytes, sizeof bytes) == 1 && bytes[0] == 'a' + i;
    }
    printf("pipes intact %d of %d\n", intact, PIPES);
    return 0;
}
