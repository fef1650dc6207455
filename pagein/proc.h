/* What the kernel tells of this process. Needs the lock, for its buffers. No descriptor outlives a call. */
#ifndef THAW_PAGEIN_PROC_H
#define THAW_PAGEIN_PROC_H

#include "pagein/kernel.h"

/* Reads this process's memory without faulting. Returns the bytes read, which stop at a bad page, or minus errno. */
long proc_read_memory(void *to, uintptr_t from, size_t size);

struct mapping {
    struct span span;
    bool is_writable, is_shared;
    const char *name; /* may be cut short; valid until the next call here */
};

/* Calls `visit` in order of address until it returns false. False if the list could not be read. */
bool proc_each_mapping(bool (*visit)(const struct mapping *mapping, void *context), void *context);

/* NULL if unknown. */
const char *proc_mapping_name(uintptr_t address);

/* 0 if unknown. */
size_t proc_thread_count(void);

/* May skip a live thread while another exits. False if the list could not be read, or `visit` returned false. */
bool proc_each_thread(bool (*visit)(int tid));

/* Negative if it is not, or no longer, a thread of this process. */
int64_t proc_thread_cpu_time(int tid);

/* Within the control block of a thread that glibc made; 0 for any other, and for a vfork child. 0 means this one. */
uintptr_t proc_thread_robust_list(int tid);

/* Whether it has exited, or is a worker of the kernel's: either way it will run no code of the program's. */
bool proc_thread_is_inert(int tid);

/* How many times it has been given a CPU; 0 if unknown. */
uint64_t proc_thread_run_count(int tid);

enum thread_activity { THREAD_UNREADABLE, THREAD_RUNNING, THREAD_IN_SYSTEM_CALL };

struct system_call {
    long number;
    uintptr_t sp, pc;
};

/* A thread that is stopped elsewhere than in a system call hides its registers, and counts as running. */
enum thread_activity proc_thread_activity(int tid, struct system_call *out);

#endif
