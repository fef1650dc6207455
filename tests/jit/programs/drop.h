/* The ways in which a host gives up rights. It runs as root, in a folder that has an empty `jail` and `private`. */
#ifndef DROP_H
#define DROP_H

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, UNAVAILABLE = 77 };

static inline int filter_call(unsigned number, unsigned verdict) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter});
}

/* They stay permitted, so the process could take them back. */
static inline int drop_file_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets))
        return -1;
    sets[0].effective &= ~(CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
    return (int)syscall(SYS_capset, &header, sets);
}

static inline int forbid_by_landlock(uint64_t access) {
    long rules = syscall(SYS_landlock_create_ruleset, &access, sizeof access, 0);
    return rules < 0 || syscall(SYS_landlock_restrict_self, rules, 0) || close((int)rules);
}

/* The child goes on, and the parent ends as the child does. */
static inline int become_child(pid_t child) {
    int status = 0;
    if (child > 0)
        _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    return child;
}

static bool has_own_ipc;

/* Leaves room for only `left` more segments. They go with the namespace, so it must be the test's own. */
static inline int use_up_segments(int left) {
    int last[4], count = 0;
    for (int id; has_own_ipc && (id = shmget(IPC_PRIVATE, 1, IPC_CREAT | 0600)) >= 0;)
        last[count++ % 4] = id;
    if (count < 4 || errno != ENOSPC)
        return -1;
    while (left--)
        shmctl(last[left], IPC_RMID, NULL);
    return 0;
}

/* What systemd's SystemCallFilter=~@ipc refuses, of all that Thaw might call. */
static inline int filter_ipc(void) {
    static const unsigned calls[] = {SYS_shmget,
                                     SYS_shmat,
                                     SYS_shmctl,
                                     SYS_shmdt,
                                     SYS_pipe,
                                     SYS_pipe2,
                                     SYS_memfd_create,
                                     SYS_process_vm_readv,
                                     SYS_process_vm_writev};
    int error = 0;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        error |= filter_call(calls[i], SECCOMP_RET_ERRNO | ENOSYS);
    return error;
}

static inline int try_to_drop(const char *name) {
#define WAY(word, ...)                                                                                                 \
    if (!strcmp(name, word))                                                                                           \
    return __VA_ARGS__
    WAY("uid", setuid(NOBODY));
    WAY("euid", seteuid(NOBODY));
    WAY("fsuid", setfsuid(NOBODY), setfsuid(-1) != NOBODY);
    WAY("gid", setgid(NOBODY));
    WAY("join", setgroups(1, &(gid_t){4321}));
    WAY("groups", setgroups(0, NULL));
    WAY("capabilities", drop_file_capabilities());
    WAY("chroot", chroot("jail") || chdir("/"));
    WAY("mounts", unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
                      mount("none", "private", "tmpfs", 0, NULL));
    WAY("network", unshare(CLONE_NEWNET));
    WAY("ipc", !(has_own_ipc = !unshare(CLONE_NEWIPC)));
    WAY("pid", unshare(CLONE_NEWPID) || become_child(fork()));
    WAY("no_segments", use_up_segments(0));
    WAY("one_segment", use_up_segments(1));
    WAY("two_segments", use_up_segments(2));
    WAY("user", unshare(CLONE_NEWUSER));
    WAY("no_new_privs", prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    WAY("seccomp", filter_call(SYS_getpgid, SECCOMP_RET_ERRNO | 1));
    WAY("no_shmget", filter_call(SYS_shmget, SECCOMP_RET_ERRNO | 1));
    WAY("no_shmat", filter_call(SYS_shmat, SECCOMP_RET_ERRNO | 1));
    WAY("no_shmctl", filter_call(SYS_shmctl, SECCOMP_RET_ERRNO | 1));
    WAY("invalid_shmctl", filter_call(SYS_shmctl, SECCOMP_RET_ERRNO | EINVAL));
    WAY("no_ipc", filter_ipc());
    WAY("no_exec", filter_call(SYS_execve, SECCOMP_RET_KILL_PROCESS));
    WAY("landlock", forbid_by_landlock(LANDLOCK_ACCESS_FS_MAKE_FIFO));
    WAY("no_files", forbid_by_landlock(LANDLOCK_ACCESS_FS_READ_FILE));
    WAY("close", closefrom(3), 0);
    WAY("nofile", setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
    WAY("nproc", setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}));
    WAY("fork", become_child(fork()));
    WAY("_Fork", become_child(_Fork()));
    WAY("raw_fork", become_child((pid_t)syscall(SYS_fork)));
    WAY("clone", become_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)));
    abort();
}

static inline void drop(const char *name) {
    if (try_to_drop(name))
        _exit(UNAVAILABLE);
}

#endif
