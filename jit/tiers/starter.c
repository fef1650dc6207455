/* thaw-starter: see starter.h. It holds no LLVM, so it costs little to start and to keep. */
#include "jit/tiers/starter.h"

#include "jit/tiers/mailbox.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void start_helper(char *path, int mailbox) {
    char argument[sizeof CONFINED_ARGUMENT + sizeof "-2147483648"];
    snprintf(argument, sizeof argument, CONFINED_ARGUMENT "%d", mailbox);
    pid_t helper;
    if (posix_spawn(&helper, path, NULL, NULL, (char *[]){path, argument, NULL}, environ))
        return;
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + START_LIMIT;
    while (!mailbox_is_shared(mailbox) && !waitpid(helper, NULL, WNOHANG) && read_clock(CLOCK_MONOTONIC) < deadline)
        nanosleep(&(struct timespec){0, MILLISECOND}, NULL);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("thaw-starter serves libthaw, which starts it when needed; use 'thaw run'\n", stderr);
        return 2;
    }
    int segment = (int)strtol(argv[2], NULL, 10);
    uint32_t *bell = shmat(segment, NULL, 0);
    if ((intptr_t)bell == -1 || chdir("/"))
        return EXIT_FAILURE;
    while (mailbox_is_shared(segment)) {
        if (mailbox_await(bell, 0, SECOND)) {
            start_helper(argv[1], (int)(__atomic_load_n(bell, __ATOMIC_ACQUIRE) - 1));
            __atomic_store_n(bell, 0, __ATOMIC_RELEASE);
            kernel(futex, bell, FUTEX_WAKE, INT_MAX);
        }
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
    return EXIT_SUCCESS;
}
