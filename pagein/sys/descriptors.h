/*
 * Opening files without touching the program's descriptors. Another thread may close any descriptor, reuse its number,
 * or fork while it is open. So where there are other threads, the work runs isolated (isolated.h). Needs the lock.
 */
#ifndef THAW_PAGEIN_SYS_DESCRIPTORS_H
#define THAW_PAGEIN_SYS_DESCRIPTORS_H

#include "pagein/sys/kernel.h"

/* Calls nest. False, without running `work`, if no such thread can be had. */
bool with_private_descriptors_unless(bool others_are_parked, void (*work)(void *argument), void *argument);

static inline bool with_private_descriptors(void (*work)(void *argument), void *argument) {
    return with_private_descriptors_unless(false, work, argument);
}

/* The CPU time that those threads have used so far, which the clock of their callers leaves out. */
int64_t private_threads_cpu_time(void);

void descriptors_forget_after_fork(void);

#endif
