/*
 * Checking every thread, without signals. Needs the lock.
 *
 * Nothing new can enter an unreachable body, so threads need not be stopped together: each is checked when it can be.
 * One that enters the pager scans itself. One that is blocked in a system call is scanned through /proc, and the scan
 * counts only if the thread did not run meanwhile. A running thread cannot be checked, and is awaited.
 *
 * Fibers break this, because their frames move between threads. With them a proof needs one moment in which every
 * other thread is blocked or parked.
 */
#ifndef THAW_PAGEIN_THREADS_H
#define THAW_PAGEIN_THREADS_H

#include "pagein/state.h"

/* The thread that runs a job. */
struct caller {
    uintptr_t sp; /* its frames lie from here upwards */
    int tid;      /* 0 until it is needed */
    bool is_parked;
    bool leads_roll_call;
    int64_t roll_call; /* the start of the one that it has waited for */
};

struct proof {
    uint64_t epoch; /* every thread has been checked in this epoch or a later one; 0 if not even that is known */
    enum keep_reason obstacle; /* to its being the current epoch */
    int tid;
    bool waiting_may_help;
};

/* Whether a proof needs all threads still at once. */
bool threads_must_be_still(void);

/* Checks the caller, unless that was done in this epoch. False if it cannot take part, as a vfork child cannot. */
bool threads_check_in(struct caller *caller);

/* Whether every thread that was running during the last attempt has checked in since. */
bool threads_have_arrived(void);

/* A parked thread waits in the pager with signals blocked, so others may scan it as if it were themselves. */
void threads_park(struct caller *caller, bool parked);

struct proof threads_prove(struct caller *caller);

/* Whether every thread but these has exited. True as well if that cannot be told once the first one has. */
bool threads_have_ended_except(const int *tids, size_t count);

void threads_forget_all(void);

#endif
