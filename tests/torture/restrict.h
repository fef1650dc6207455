/* The ways in which a hardened host restricts itself. */
#ifndef RESTRICT_H
#define RESTRICT_H

#include "torture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1, NOBODY = 65534, UNAVAILABLE = 77 };

/* Takes `action` in place of the call, if the bits of `mask` in its third argument are `value`. */
static inline bool filter_system_call(unsigned number, unsigned mask, unsigned value, unsigned action) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0;
}

static inline bool deny_system_call(unsigned number) {
    return filter_system_call(number, 0, 0, SECCOMP_RET_ERRNO | EPERM);
}

/* Exits with UNAVAILABLE if this kernel or this user cannot have the restriction. */
static inline void impose(const char *name) {
    static const struct rlimit no_descriptors = {3, 3}, nothing = {0, 0};
    bool done = false;
    if (strcmp(name, "mdwe") == 0)
        done = prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) == 0;
    else if (strcmp(name, "chroot") == 0)
        done = chroot(".") == 0;
    else if (strcmp(name, "setuid") == 0)
        done = geteuid() == 0 && setuid(NOBODY) == 0;
    else if (strcmp(name, "descriptors") == 0)
        done = setrlimit(RLIMIT_NOFILE, &no_descriptors) == 0;
    else if (strcmp(name, "undumpable") == 0)
        done = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
    else if (strcmp(name, "membarrier") == 0)
        done = deny_system_call(SYS_membarrier);
    else if (strcmp(name, "process_vm_readv") == 0)
        done = deny_system_call(SYS_process_vm_readv);
    else if (strcmp(name, "nothing_to_open") == 0)
        done = setrlimit(RLIMIT_NOFILE, &nothing) == 0;
    else if (strcmp(name, "file_size") == 0)
        done = setrlimit(RLIMIT_FSIZE, &nothing) == 0;
    else if (strcmp(name, "mremap") == 0)
        done = deny_system_call(SYS_mremap);
    else if (strcmp(name, "unshare") == 0)
        done = deny_system_call(SYS_unshare);
    else if (strcmp(name, "wipe_refused") == 0)
        done = filter_system_call(SYS_madvise, ~0u, MADV_WIPEONFORK, SECCOMP_RET_ERRNO | EINVAL);
    else if (strcmp(name, "wipe_ignored") == 0)
        done = filter_system_call(SYS_madvise, ~0u, MADV_WIPEONFORK, SECCOMP_RET_ERRNO | 0);
    else
        give_up("no such restriction\n");
    if (!done)
        _exit(UNAVAILABLE);
}

#endif
