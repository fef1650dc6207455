/*
 * What the kernel tells of this process and its tasks. A task is a thread, or another process that shares this one's
 * memory. Needs the lock, for its buffers. The functions that open files need private descriptors (descriptors.h).
 */
#ifndef THAW_PAGEIN_SYS_PROC_H
#define THAW_PAGEIN_SYS_PROC_H

#include "pagein/sys/kernel.h"

/* ---- These open no file ---- */

/* Reads this process's memory without faulting. Returns the bytes read, which stop at a bad page, or minus errno. */
long proc_read_memory(void *to, uintptr_t from, size_t size);
/* Likewise writes. */
long proc_write_memory(uintptr_t to, const void *from, size_t size);

/* Returns the number of threads in this process, or 0 if it is unknown. */
size_t proc_thread_count(void);
size_t proc_thread_count_of(int pid);

/* Whether /proc numbers tasks as this process does. One that was mounted in another PID namespace does not. */
bool proc_uses_our_ids(void);

/* Returns the id of the task's CPU clock. Reading that clock fails once the task has gone. */
clockid_t proc_cpu_clock(int tid, bool is_process);

/* Whether a task's CPU time changes whenever it runs. Some sandboxes count it in ticks. */
bool proc_cpu_time_is_exact(void);

/* Returns the address of the thread's robust futex list, which lies in its glibc control block and so identifies it.
 * Returns 0 for a thread that glibc did not make, and for a vfork child. A `tid` of 0 means the calling thread. */
uintptr_t proc_robust_list(int tid);

bool proc_has_children(void);
bool proc_shares_memory_with(int pid);

/* In the order of their danger. It is unknown where the kernel will not say, as in many sandboxes. */
enum sharing { SHARING_NONE, SHARING_UNKNOWN, SHARING_CERTAIN };

/* Whether another task shares this memory, be it a thread or a process. */
enum sharing proc_memory_sharing(void);

/* ---- These open files ---- */

/* Calls `visit` for each line, cut short if it is long, until it returns false. False if the file could not be read. */
bool proc_each_line(const char *path, bool (*visit)(const char *line, void *context), void *context);

/* What follows the word at `at` and the spaces after it. */
const char *proc_skip_field(const char *at);

/* May skip a live thread while another exits. False if the list could not be read, or `visit` returned false. */
bool proc_each_thread(bool (*visit)(int tid, uint32_t inode));
bool proc_each_process(bool (*visit)(int pid, uint32_t inode));
bool proc_each_child(int tid, bool (*visit)(int pid));

/* Whether the task has exited, or is a worker of the kernel's: either way it will run no code of the program's. */
bool proc_is_inert(int tid);

/* How many times the task has been given a CPU; 0 if unknown. */
uint64_t proc_run_count(int tid);

enum task_activity { TASK_UNREADABLE, TASK_RUNNING, TASK_IN_SYSTEM_CALL };

enum { SYSTEM_CALL_ARGUMENTS = 6 };

/* All zero where the kernel hides it, as it does in a process that cannot be dumped. */
struct system_call {
    long number;
    uintptr_t arguments[SYSTEM_CALL_ARGUMENTS], sp, pc;
};

/* Says what the task is doing, and fills `out` if it is blocked in a system call. A task that is stopped anywhere else
 * hides its registers, and counts as running. */
enum task_activity proc_activity(int tid, struct system_call *out);

struct memory_use {
    size_t resident, anonymous;
    size_t code_size; /* of the executable */
};

bool proc_memory_use(struct memory_use *out);

/* Any process may ask this of any other, unless /proc hides it. Then the answer is true. */
bool proc_may_have_code_size(int pid, size_t code_size);

#endif
