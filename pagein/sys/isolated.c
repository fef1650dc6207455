#include "pagein/sys/isolated.h"

#include <linux/close_range.h>
#include <sched.h>

/* CLONE_VFORK suspends the caller until the thread exits, and CLONE_UNTRACED keeps it from debuggers. */
enum {
    THREAD_FLAGS =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_VFORK | CLONE_UNTRACED
};

struct task {
    void (*work)(void *context);
    void *context;
    bool has_run;
};

bool leave_shared_descriptors(void) {
    /* Unsharing with a range that covers everything copies no descriptor. Before Linux 5.9 all have to be copied. */
    return !kernel(close_range, 0, ~0u, CLOSE_RANGE_UNSHARE) || !kernel(unshare, CLONE_FILES);
}

static _Noreturn void run_task(struct task *task) {
    if (leave_shared_descriptors()) {
        task->work(task->context);
        task->has_run = true;
    }
    for (;;)
        kernel(exit, 0);
}

/* Returns the thread's id, or minus an errno value. The thread starts below the caller's red zone. */
static long clone_task(struct task *task) {
    long result = SYS_clone;
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "sub $128, %%rsp\n"
                     "and $-16, %%rsp\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "1:"
                     : "+a"(result)
                     : "D"((long)THREAD_FLAGS), "S"(0L), "d"(task), "b"(run_task)
                     : "rcx", "r11", "memory", "cc");
    return result;
}

bool run_isolated(void (*work)(void *context), void *context) {
    struct task task = {work, context, false};
    long tid = clone_task(&task), pid = kernel(getpid, 0);
    /* The caller wakes a moment before the thread leaves the process, where a proof or the program could see it. */
    while (tid > 0 && !kernel(tgkill, pid, tid, 0))
        kernel(nanosleep, &(struct timespec){.tv_nsec = MICROSECOND});
    return task.has_run;
}
