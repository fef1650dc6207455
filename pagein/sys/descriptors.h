/*
 * Opening files without touching the program's descriptors. Another thread may close any descriptor, reuse its number,
 * or fork while it is open, and so may a process that shares the table. So where there is such a task, the work runs
 * isolated (isolated.h). Needs the lock.
 */
#ifndef THAW_PAGEIN_SYS_DESCRIPTORS_H
#define THAW_PAGEIN_SYS_DESCRIPTORS_H

#include "pagein/sys/sharers.h"

/* Whether another process has this one's table, for a caller beside which no thread runs. Finding out takes a search
 * after each fork. Without `may_search` it is then unknown for a while. */
enum sharing descriptors_sharing(bool may_search);

/* Calls nest. False, without running `work`, if no such thread can be had. */
bool with_private_descriptors_unless(bool others_are_parked, void (*work)(void *argument), void *argument);

static inline bool with_private_descriptors(void (*work)(void *argument), void *argument) {
    return with_private_descriptors_unless(false, work, argument);
}

/* Whether this is such a thread, and the one that waits for it is the only other task in this memory. */
bool private_thread_is_alone(void);

/* Whether no other task can run in this memory, as far as the kernel says. */
bool runs_alone(void);

/* The CPU time that those threads have used so far, which the clock of their callers leaves out. */
int64_t private_threads_cpu_time(void);

void descriptors_forget_after_fork(void);

#endif
