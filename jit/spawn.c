/*
 * A host's wait() must not return the helper, nor its end raise SIGCHLD. A child whose exit signal is 0 does neither,
 * but exec resets that signal. So such a child starts the helper and exits at once, which leaves the helper an orphan.
 *
 * Both share our memory until then, as after vfork(), so that a large host is not copied and no fork handler runs. They
 * make only raw system calls, with all signals blocked until the host's handlers are gone.
 */
#include "jit/spawn.h"

#include "jit/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 32 << 10, SIGNAL_COUNT = 64 };

/* Not glibc's clone(), which sanitizers intercept. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct spawning {
    const char *path;
    char **environment;
    int socket;
    char *stacks;
    pid_t pid;
    int error;
};

#define IN_CHILD __attribute__((no_sanitize("address", "undefined")))

IN_CHILD static void close_from(int first) {
    if (!syscall(SYS_close_range, first, ~0U, 0))
        return;
    struct rlimit limit = {0};
    syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit);
    for (rlim_t descriptor = (rlim_t)first; descriptor < limit.rlim_cur; descriptor++)
        syscall(SYS_close, descriptor);
}

/* The helper may outlive the host, and must not keep its pipes open. */
IN_CHILD static bool arrange_descriptors(int socket) {
    if (syscall(SYS_dup2, socket, HELPER_SOCKET) < 0 || syscall(SYS_fcntl, HELPER_SOCKET, F_SETFD, 0))
        return false;
    close_from(HELPER_SOCKET + 1);
    for (int descriptor = 0; descriptor < HELPER_SOCKET; descriptor++) {
        syscall(SYS_close, descriptor);
        syscall(SYS_open, "/dev/null", O_RDWR);
    }
    return true;
}

IN_CHILD static int become_helper(void *argument) {
    static const uint64_t default_action[4], no_signals;
    struct spawning *spawning = argument;
    /* Not a session, which the scheduler would give a share of its own, whatever the host's nice value. */
    syscall(SYS_setpgid, 0, 0);
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof no_signals);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals);
    const char *arguments[] = {spawning->path, HELPER_ARGUMENT, NULL};
    if (arrange_descriptors(spawning->socket))
        syscall(SYS_execve, spawning->path, arguments, spawning->environment);
    spawning->error = errno;
    return 1;
}

IN_CHILD static int start_orphan(void *argument) {
    struct spawning *spawning = argument;
    spawning->pid = __clone(become_helper, spawning->stacks + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, spawning);
    if (spawning->pid < 0)
        spawning->error = errno;
    else if (spawning->error)
        syscall(SYS_wait4, spawning->pid, NULL, 0, NULL);
    return 0;
}

/* What was preloaded into the host is not meant for LLVM, and a set-uid host's caller has no say at all. */
static void copy_environment(struct buffer *copy) {
    for (char **variable = getauxval(AT_SECURE) ? NULL : environ; variable && *variable; variable++)
        if (strncmp(*variable, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            buffer_append(copy, variable, sizeof *variable);
    buffer_extend(copy, sizeof(char *));
}

static void run_children(struct spawning *spawning) {
    uint64_t all = UINT64_MAX, saved;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &saved, sizeof all);
    pid_t child = __clone(start_orphan, spawning->stacks + 2 * STACK_SIZE, CLONE_VM | CLONE_VFORK, spawning);
    if (child < 0)
        spawning->error = errno;
    else
        waitpid(child, NULL, __WCLONE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &saved, NULL, sizeof all);
}

int spawn_helper(const char *path, int socket, pid_t *pid) {
    struct buffer environment = {0};
    copy_environment(&environment);
    struct spawning spawning = {.path = path, .environment = BUFFER_ITEMS(&environment, char *), .socket = socket};
    spawning.stacks =
        mmap(NULL, 2 * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (environment.failed || spawning.stacks == MAP_FAILED)
        spawning.error = ENOMEM;
    else
        run_children(&spawning);
    if (spawning.stacks != MAP_FAILED)
        munmap(spawning.stacks, 2 * STACK_SIZE);
    buffer_free(&environment);
    *pid = spawning.pid;
    return spawning.error;
}
