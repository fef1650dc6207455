/*
 * Checking every thread, and every process that shares this one's memory. Needs the lock.
 *
 * Nothing new can enter an unreachable body, so threads need not be stopped together: each is checked when it can be.
 * One that enters the pager scans itself. One that is blocked in a system call is scanned through /proc, and the scan
 * counts only if the thread did not run meanwhile. A running thread cannot be checked, and is awaited.
 */
#ifndef THAW_PAGEIN_PROOF_THREADS_H
#define THAW_PAGEIN_PROOF_THREADS_H

#include "pagein/state.h"

/* The thread that runs a job. */
struct caller {
    uintptr_t sp; /* its frames and saved registers lie from here upwards */
    int tid;      /* 0 until it is needed */
    bool is_parked;
    bool leads_roll_call;
    int64_t roll_call; /* the start of the one that it has waited for */
    /* Of a thorough collection: what it is for, and the epoch that has to be proved. */
    struct goal goal;
    uint64_t wanted_epoch;
};

/* What stands in a proof's way. */
struct obstacle {
    enum keep_reason reason;
    int tid;
    bool waiting_may_help;
    bool needs_hold; /* only running threads stand before an exact scan, so a roll call is due whatever the means */
};

/* False for a vfork child or a thread that glibc did not make, which can be checked but cannot check the others. */
bool threads_can_lead(struct caller *caller);

/* Checks the caller, unless that was done in this epoch. False if it is no task that a proof waits for. */
bool threads_check_in(struct caller *caller);

/* Whether every thread that was running during the last attempt has checked in since. */
bool threads_have_arrived(void);

/* A parked thread waits in the pager with signals blocked, so others may scan it as if it were themselves. */
void threads_park(struct caller *caller, bool parked);

/* Whether every task but the caller is a thread, and parked. */
bool threads_are_all_parked(void);

/* Which of the threads that have run since their check are awaited again. */
enum hold {
    HOLD_NONE,
    HOLD_BUSY, /* not those that only wake now and then: among many, one may always be running */
    HOLD_ALL,
};

/* Checks the threads that have no check in this epoch, and those that are to be held. Needs private descriptors.
 * Unless the means allow waiting, it stops after a few milliseconds, and the next call goes on. */
struct obstacle threads_check_all(const struct caller *caller, struct means means, enum hold hold);

/* Finds and checks the processes that share the memory and are no thread's children. This is due after the threads'
 * checks, since a thread could make one until then. Needs private descriptors. */
struct obstacle threads_check_strays(const struct caller *caller, struct means means);

/* Whether no thread but the caller has run since its check. */
bool threads_are_still(const struct caller *caller);
bool thread_is_still(int tid);
bool threads_are_one(void);
bool threads_include_a_process(void);

/* What the checks could not see. */
struct blind_spots {
    uint64_t hidden_epoch; /* if not 0, the PC is hidden of a thread that has been blocked since that epoch */
    uint64_t probed_epoch; /* if not 0, a uretprobe hides a return address, of a frame from that epoch or an earlier */
};

struct blind_spots threads_blind_spots(void);

/* The part of a live thread's stack that lies below its frames. */
struct dead_frames {
    struct span span;
    int tid; /* 0 if the thread is in the pager, and so cannot wake */
};

/* False unless `slot` lies in such a part, and no thread is known to use it. */
bool threads_find_dead_frames(const struct caller *caller, uintptr_t slot, struct dead_frames *out);
/* Whether the glibc control block belongs to a live thread. */
bool threads_use_control_block(struct span control_block);

/* Voids all checks, and withdraws the interrupts that are still to come. */
void threads_end_checks(void);

/* Whether every thread but `tids` has exited. Also true if the first thread has, and the others cannot be listed. */
bool threads_have_ended_except(const int *tids, size_t count);

void threads_forget_after_fork(void);

#endif
