/* Checks that the parent carries on after vfork, posix_spawn and a child that made first calls in the memory they
 * share. */
#define _GNU_SOURCE
#include "churn.h"
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static char *const no_environment[] = {0};
static _Alignas(16) char child_stack[128 * 1024];

static NOINLINE int exit_code(pid_t child) {
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

#define DEFINE(n)                                                                                                      \
    static char *const command_##n[] = {"sh", "-c", "exit 2" #n, 0};                                                   \
    static NOINLINE int with_vfork_##n(uint32_t *x) {                                                                  \
        pid_t child = vfork();                                                                                         \
        if (child == 0) {                                                                                              \
            execve("/bin/sh", command_##n, no_environment);                                                            \
            _exit(127);                                                                                                \
        }                                                                                                              \
        *x = churn(32 * n, 16, *x);                                                                                    \
        return exit_code(child);                                                                                       \
    }                                                                                                                  \
    static NOINLINE int with_spawn_##n(uint32_t *x) {                                                                  \
        pid_t child;                                                                                                   \
        if (posix_spawn(&child, "/bin/sh", 0, 0, command_##n, no_environment))                                         \
            return -1;                                                                                                 \
        *x = churn(32 * n + 16, 16, *x);                                                                               \
        return exit_code(child);                                                                                       \
    }                                                                                                                  \
    /* A vfork child may call nothing but exec, so this child is made by clone. */                                     \
    static int sharing_child_##n(void *x) {                                                                            \
        *(uint32_t *)x = churn_all(*(uint32_t *)x);                                                                    \
        return 40 + n;                                                                                                 \
    }                                                                                                                  \
    static NOINLINE int with_clone_##n(uint32_t *x) {                                                                  \
        pid_t child = clone(sharing_child_##n, child_stack + sizeof child_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, x); \
        *x = churn(32 * n, 32, *x);                                                                                    \
        return exit_code(child);                                                                                       \
    }
REPEAT4(DEFINE)

int main(void) {
    uint32_t x = 1;
#define RUN(n)                                                                                                         \
    {                                                                                                                  \
        int a = with_vfork_##n(&x), b = with_spawn_##n(&x), c = with_clone_##n(&x);                                    \
        printf("vfork %d, posix_spawn %d, clone %d, state %08x\n", a, b, c, x);                                        \
    }
    REPEAT4(RUN)
    printf("no children left %d\n", wait(0) == -1 && errno == ECHILD);
    return 0;
}
