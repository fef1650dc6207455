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

static bool filter_system_calls(int segment) {
    /* clang-format off */
    struct sock_filter filter[] = {
        LOAD(arch), SKIP_IF(AUDIT_ARCH_X86_64, 1), REFUSE,
        LOAD(nr),
        ALLOW(futex), ALLOW(brk), ALLOW(mmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise), ALLOW(munmap),
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(alarm),
        ALLOW(restart_syscall), ALLOW(clock_gettime), ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid),
        ALLOW(sched_yield), ALLOW(exit), ALLOW(exit_group),
        ALLOW(write), /* its only descriptors are /dev/null, and LLVM dies if it cannot write a warning there */
        SKIP_IF(SYS_shmat, 3), SKIP_UNLESS(SYS_shmctl, 5), LOAD(args[1]), SKIP_UNLESS(IPC_STAT, 3),
        LOAD(args[0]), SKIP_UNLESS((uint32_t)segment, 1), ACCEPT,
        REFUSE,
    };
    /* clang-format on */
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter});
}

/* The kernel records who made the segment, so the host cannot claim other ids than it has. */
static bool become_creator(const struct ipc_perm *mailbox) {
    if (geteuid() || !mailbox->cuid)
        return true;
    return !setgroups(0, NULL) && !setresgid(mailbox->cgid, mailbox->cgid, mailbox->cgid) &&
           !setresuid(mailbox->cuid, mailbox->cuid, mailbox->cuid);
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
