/*
 * The way into the pager. All of its work is done with every signal blocked (a handler may need a page-in), under one
 * lock, on a private stack (the caller's may be tiny, and must not be littered with bodies' addresses), and with the
 * vector registers saved.
 *
 * fork() does not wait for the lock, and _Fork() runs no handlers. So the lock lies in a page that a child finds
 * zeroed, and the pager orders its stores so that any prefix of them leaks at worst. That order also lets a waiter take
 * the lock from a vfork child that was killed while it held it.
 */
#ifndef THAW_PAGEIN_CALL_LOCK_H
#define THAW_PAGEIN_CALL_LOCK_H

#include "pagein/sys/kernel.h"

/* One piece of work under the lock. Returns 0 when the job is done, or else the nanoseconds to wait, with the lock
 * released and signals still blocked, before it is called again. */
typedef int64_t job_step(void *job);

/* Touches no vector register outside `step`, and leaves errno alone. */
void run_locked(job_step *step, void *job);

/* The same for a job that a vfork child may bring. A system call lets others take over if the child is killed. */
void run_locked_from_any_task(job_step *step, void *job);

/* Whether no other task shares the memory and the descriptors of the one that holds the lock. Needs the lock. */
bool caller_is_alone(void);

/* Ends the waits of all jobs early. Needs the lock. */
void wake_waiting_jobs(void);

/* Whether a thread that waits on this futex waits for the lock. */
bool is_lock_futex(uintptr_t address);

/* The private stack, which no scan should take for the program's. */
struct span private_stack_span(void);

#endif
