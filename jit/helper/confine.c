#include "jit/helper/confine.h"

#include "base/bytes.h"

#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ACCEPT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(name) SKIP_UNLESS(SYS_##name, 1), ACCEPT

enum { NO_SEGMENT = -1, NOBODY = 65534 };

static bool filter_system_calls(int segment) {
    /* clang-format off */
    struct sock_filter filter[] = {
        LOAD(arch), SKIP_IF(AUDIT_ARCH_X86_64, 1), REFUSE,
        LOAD(nr),
        ALLOW(futex), ALLOW(brk), ALLOW(mmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise), ALLOW(munmap),
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(alarm),
        ALLOW(restart_syscall), ALLOW(clock_gettime), ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid),
        ALLOW(sched_yield), ALLOW(exit), ALLOW(exit_group),
        ALLOW(read), ALLOW(write), ALLOW(poll), /* its only descriptors are /dev/null and a line of the relay */
        SKIP_IF(SYS_shmat, 3), SKIP_UNLESS(SYS_shmctl, 5), LOAD(args[1]), SKIP_UNLESS(IPC_STAT, 3),
        LOAD(args[0]), SKIP_UNLESS((uint32_t)segment, 1), ACCEPT,
        REFUSE,
    };
    /* clang-format on */
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter});
}

static bool become(uid_t user, gid_t group) {
    return !setgroups(0, NULL) && !setresgid(group, group, group) && !setresuid(user, user, user);
}

/* The kernel records who made the segment, so the host cannot claim other ids than it has. */
static bool become_creator(const struct ipc_perm *mailbox) {
    return geteuid() || !mailbox->cuid || become(mailbox->cuid, mailbox->cgid);
}

static bool drop_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0}, none[COUNT_OF(sets)] = {0};
    return !syscall(SYS_capget, &header, sets) &&
           (!(sets[0].permitted | sets[1].permitted) || !syscall(SYS_capset, &header, none));
}

bool confine_to_mailbox(int segment) {
    struct shmid_ds status;
    return !shmctl(segment, IPC_STAT, &status) && status.shm_nattch == 1 && status.shm_perm.mode & SHM_DEST &&
           become_creator(&status.shm_perm) && drop_capabilities() && filter_system_calls(segment);
}

/* Nothing tells who is on the line. A root that may not change its ids is still left with no use for them. */
bool confine_to_line(void) {
    if (!geteuid())
        become(NOBODY, NOBODY);
    return drop_capabilities() && filter_system_calls(NO_SEGMENT);
}
