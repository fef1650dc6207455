/*
 * A host's wait() must not return the helper, nor its end raise SIGCHLD. A child whose exit signal is 0 does neither,
 * but exec resets that signal. So such a child starts the helper and exits at once, which leaves the helper an orphan.
 *
 * A subreaper, or the first process of a container, would inherit that orphan. There the child stays, as the helper's
 * *keeper*, until the helper has gone.
 *
 * Both share our memory as after vfork(), so that a large host is not copied and no fork handler runs. They
 * make only raw system calls, with all signals blocked until the host's handlers are gone.
 */
#include "jit/host/spawn.h"

#include "jit/host/rights.h"
#include "jit/protocol/messages.h"
#include "pagein/sys/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 32 << 10, SIGNAL_COUNT = 64, FEWEST_DESCRIPTORS = 64 };

/* Not glibc's clone(), which sanitizers intercept. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

/* The state of one spawn. It is in a mapping of its own, which lasts as long as a keeper uses the stack. */
struct spawning {
    _Alignas(16) char helper_stack[STACK_SIZE], parent_stack[STACK_SIZE];
    size_t size;
    const char *const *command;
    int socket, error;
    pid_t pid, keeper;
    uint32_t is_starting; /* a futex, which the keeper clears, or else the kernel at the keeper's end */
    struct spawning *next_kept;
    char *environment[];
};

static struct spawning *kept; /* those whose keepers have not been reaped */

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
    /* A process group, and not a session: autogroup scheduling would let a session escape the host's nice value. */
    syscall(SYS_setpgid, 0, 0);
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof no_signals);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals);
    if ((spawning->error = rights_give_up_dormant()))
        return 1;
    if (arrange_descriptors(spawning->socket))
        syscall(SYS_execve, spawning->command[0], spawning->command, spawning->environment);
    spawning->error = errno;
    return 1;
}

IN_CHILD static int start_child(void *argument) {
    struct spawning *spawning = argument;
    spawning->pid =
        __clone(become_helper, spawning->helper_stack + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, spawning);
    if (spawning->pid < 0)
        spawning->error = errno;
    else if (spawning->error)
        syscall(SYS_wait4, spawning->pid, NULL, 0, NULL);
    return 0;
}

/* ---- Keepers ---- */

/* A keeper also inherits what the helper leaves behind, such as clang. */
IN_CHILD static void start_kept_child(struct spawning *spawning) {
    kernel(setpgid, 0, 0);
    kernel(prctl, PR_SET_CHILD_SUBREAPER, 1);
    kernel(prctl, PR_SET_NAME, "thaw-keeper");
    start_child(spawning);
    close_from(0);
    kernel(chdir, "/");
}

IN_CHILD static _Noreturn void outlast_children(void) {
    while (kernel(wait4, -1, 0, __WALL) != -ECHILD) {
    }
    for (;;)
        kernel(exit, 0);
}

/* Once the host goes on, the keeper touches nothing but its stack: the thread whose errno it shares may end. */
IN_CHILD static int keep_helper(void *argument) {
    struct spawning *spawning = argument;
    start_kept_child(spawning);
    __atomic_store_n(&spawning->is_starting, false, __ATOMIC_RELEASE);
    kernel(futex, &spawning->is_starting, FUTEX_WAKE, 1);
    outlast_children();
}

/* A companion's keeper is a fork of the host. Sharing memory would keep the host's alive after an exec, and would let
 * the host tamper with the keeper. It unmaps all but libthaw, its own stack, and the thread control block, to which the
 * kernel writes. */
IN_CHILD static int keep_companion(void *argument) {
    extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
        _end[] __attribute__((visibility("hidden")));
    struct spawning *spawning = argument;
    start_kept_child(spawning);
    uintptr_t thread = (uintptr_t)__builtin_thread_pointer(), rseq = thread + (uintptr_t)__rseq_offset;
    const struct span needed[] = {{(uintptr_t)__ehdr_start, (uintptr_t)_end},
                                  {(uintptr_t)spawning, (uintptr_t)(spawning + 1)},
                                  {smaller(thread, rseq), larger(thread, rseq) + PAGE},
                                  {(UINT64_C(1) << 47) - PAGE, UINT64_C(1) << 47}};
    for (uintptr_t from = 0;;) {
        const struct span *next = NULL;
        for (const struct span *span = needed; span < needed + COUNT_OF(needed); span++)
            next = span->end > from && (!next || span->start < next->start) ? span : next;
        if (!next)
            outlast_children();
        if (next->start >= from + PAGE)
            kernel(munmap, from, (next->start & -PAGE) - from);
        from = (next->end + PAGE - 1) & -PAGE;
    }
}

static void add_kept(struct spawning *spawning) {
    spawning->next_kept = __atomic_load_n(&kept, __ATOMIC_RELAXED);
    while (
        !__atomic_compare_exchange_n(&kept, &spawning->next_kept, spawning, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
}

/* In a fork child the keepers are the parent's, so waiting fails and their stacks go. */
static void reap_keepers(void) {
    for (struct spawning *spawning = __atomic_exchange_n(&kept, NULL, __ATOMIC_ACQUIRE), *next; spawning;
         spawning = next) {
        next = spawning->next_kept;
        if (kernel(wait4, spawning->keeper, 0, WNOHANG | __WCLONE))
            kernel(munmap, spawning, spawning->size);
        else
            add_kept(spawning);
    }
}

/* ---- In the host ---- */

static bool inherits_orphans(void) {
    int is_subreaper = 0;
    kernel(prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || kernel(getpid, 0) == 1;
}

static void run_children(struct spawning *spawning, bool is_companion) {
    char *stack = spawning->parent_stack + STACK_SIZE;
    if (!inherits_orphans()) {
        pid_t child = __clone(start_child, stack, CLONE_VM | CLONE_VFORK, spawning);
        if (child < 0)
            spawning->error = errno;
        else
            kernel(wait4, child, 0, __WCLONE);
        return;
    }
    spawning->is_starting = !is_companion;
    spawning->keeper = is_companion ? __clone(keep_companion, stack, 0, spawning)
                                    : __clone(keep_helper, stack, CLONE_VM | CLONE_CHILD_CLEARTID, spawning, NULL, NULL,
                                              &spawning->is_starting);
    if (spawning->keeper < 0)
        spawning->error = errno;
    while (spawning->keeper > 0 && __atomic_load_n(&spawning->is_starting, __ATOMIC_ACQUIRE))
        kernel(futex, &spawning->is_starting, FUTEX_WAIT, true);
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

static int spawn(const char *const *command, int socket, bool is_companion, pid_t *pid) {
    reap_keepers();
    size_t count = copy_environment(NULL, SIZE_MAX), size = sizeof(struct spawning) + (count + 1) * sizeof(char *);
    struct spawning *spawning = (struct spawning *)map_pages(0, size, PROT_READ | PROT_WRITE);
    if (!spawning)
        return ENOMEM;
    spawning->size = size;
    spawning->command = command;
    spawning->socket = socket;
    copy_environment(spawning->environment, count);

    int saved_errno = errno;
    uint64_t all = UINT64_MAX, saved_mask;
    kernel(rt_sigprocmask, SIG_SETMASK, &all, &saved_mask, sizeof all);
    run_children(spawning, is_companion);
    errno = saved_errno;
    kernel(rt_sigprocmask, SIG_SETMASK, &saved_mask, 0, sizeof all);

    *pid = spawning->pid;
    int error = spawning->error ? spawning->error : *pid || is_companion ? 0 : ECHILD; /* the child was killed */
    if (spawning->keeper > 0)
        add_kept(spawning);
    else
        kernel(munmap, spawning, size);
    return error;
}

int spawn_helper(const char *const *command, int socket, pid_t *pid) {
    return spawn(command, socket, false, pid);
}

bool spawn_companion(const char *const *command) {
    pid_t pid;
    return !spawn(command, NO_SOCKET, true, &pid);
}
