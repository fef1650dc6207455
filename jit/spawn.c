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

enum { STACK_SIZE = 32 << 10, SIGNAL_COUNT = 64, FEWEST_DESCRIPTORS = 64 };

/* Not glibc's clone(), which sanitizers intercept. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct spawning {
    const char *path, *argument;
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
    if (socket != NO_SOCKET &&
        (syscall(SYS_dup2, socket, HELPER_SOCKET) < 0 || syscall(SYS_fcntl, HELPER_SOCKET, F_SETFD, 0)))
        return false;
    close_from(HELPER_SOCKET + (socket != NO_SOCKET));
    /* The host may have left itself none to open. */
    struct rlimit limit;
    if (!syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit) && limit.rlim_cur < FEWEST_DESCRIPTORS) {
        limit.rlim_cur = limit.rlim_max < FEWEST_DESCRIPTORS ? limit.rlim_max : FEWEST_DESCRIPTORS;
        syscall(SYS_setrlimit, RLIMIT_NOFILE, &limit);
    }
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
    const char *arguments[] = {spawning->path, spawning->argument, NULL};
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

static void run_children(struct spawning *spawning) {
    uint64_t all = UINT64_MAX, saved;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &saved, sizeof all);
    pid_t child = __clone(start_orphan, spawning->stacks + 2 * STACK_SIZE, CLONE_VM | CLONE_VFORK, spawning);
    if (child < 0)
        spawning->error = errno;
    else
        syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &saved, NULL, sizeof all);
}

/* What was preloaded into the host is not meant for LLVM, and a set-uid host's caller has no say at all. Returns how
 * many variables there are, or were copied. */
static size_t copy_environment(char **copy, size_t room) {
    size_t count = 0;
    for (char **variable = getauxval(AT_SECURE) ? NULL : environ; variable && *variable && count < room; variable++) {
        if (!strncmp(*variable, "LD_PRELOAD=", strlen("LD_PRELOAD=")))
            continue;
        if (copy)
            copy[count] = *variable;
        count++;
    }
    return count;
}

int spawn_helper(const char *path, const char *argument, int socket, pid_t *pid) {
    size_t count = copy_environment(NULL, SIZE_MAX), size = 2 * STACK_SIZE + (count + 1) * sizeof(char *);
    char *memory = (char *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (memory == MAP_FAILED)
        return ENOMEM;
    struct spawning spawning = {path, argument, (char **)(memory + 2 * STACK_SIZE), socket, .stacks = memory};
    copy_environment(spawning.environment, count);
    run_children(&spawning);
    syscall(SYS_munmap, memory, size);
    *pid = spawning.pid;
    return spawning.error;
}
