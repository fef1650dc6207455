/* thaw-starter: see starter.h. It holds no LLVM, so it costs little to start and to keep. */
#include "jit/protocol/starter.h"

#include "jit/helper/relay_lines.h"

#include <limits.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void start_helper(char *path, int mailbox) {
    char argument[sizeof CONFINED_ARGUMENT + sizeof "-2147483648"];
    snprintf(argument, sizeof argument, CONFINED_ARGUMENT "%d", mailbox);
    /* A mailbox that is used again may still be mapped by its last helper, which is ending. */
    for (int64_t deadline = read_clock(CLOCK_MONOTONIC) + START_LIMIT; mailbox_is_shared(mailbox);) {
        if (read_clock(CLOCK_MONOTONIC) > deadline)
            return;
        nanosleep(&(struct timespec){0, MILLISECOND}, NULL);
    }
    pid_t helper;
    if (posix_spawn(&helper, path, NULL, NULL, (char *[]){path, argument, NULL}, environ))
        return;
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + START_LIMIT;
    while (!mailbox_is_shared(mailbox) && !waitpid(helper, NULL, WNOHANG) && read_clock(CLOCK_MONOTONIC) < deadline)
        nanosleep(&(struct timespec){0, MILLISECOND}, NULL);
}

static bool join_namespace(uint32_t thread, const char *kind) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/ns/%s", thread, kind);
    return !setns(open(path, O_RDONLY | O_CLOEXEC), 0);
}

/* Starts the helper from a child, which is free to change namespaces. An ordinary user must first join the user
 * namespace. */
static void answer(char *path, union bell call) {
    pid_t child = fork();
    if (child) {
        waitpid(child, NULL, 0);
        return;
    }
    if (!call.thread || join_namespace(call.thread, "ipc") ||
        (join_namespace(call.thread, "user") && join_namespace(call.thread, "ipc")))
        start_helper(path, (int)(call.mailbox - 1));
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("thaw-starter serves libthaw, which starts it when needed; use 'thaw run'\n", stderr);
        return 2;
    }
    int segment = (int)strtol(argv[2], NULL, 10);
    struct starter_inbox *inbox = shmat(segment, NULL, 0);
    struct starter_outbox *outbox = shmat((int)strtol(argv[3], NULL, 10), NULL, 0);
    if ((intptr_t)inbox == -1 || (intptr_t)outbox == -1 || chdir("/") || prctl(PR_SET_CHILD_SUBREAPER, 1))
        return EXIT_FAILURE;
    life_begin(&outbox->life);
    __atomic_store_n(&outbox->is_attached, true, __ATOMIC_RELEASE);
    union bell *bell = &inbox->bell;
    while (mailbox_is_shared(segment)) {
        attend_to_lines(argv[1], &inbox->relay, &outbox->relay);
        if (mailbox_await(&bell->mailbox, 0, SECOND)) {
            answer(argv[1], (union bell){.whole = __atomic_load_n(&bell->whole, __ATOMIC_ACQUIRE)});
            __atomic_store_n(&bell->whole, 0, __ATOMIC_RELEASE);
            kernel(futex, &bell->mailbox, FUTEX_WAKE, INT_MAX);
        }
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
    return EXIT_SUCCESS;
}
