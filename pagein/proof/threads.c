/*
 * Keeps a record of each thread, and checks them for proof.c and collect.c (see threads.h). A thread can be:
 *
 *   parked    waiting in the pager, in a roll call
 *   frozen    parked, or the caller itself: its stack pointer is known, and it cannot run on
 *   awaited   found running, so the proof waits until it checks itself or blocks
 *   still     blocked since its check, as its CPU time shows
 *   busy      running for a good part of the time, so that an interrupt can park it even though it also blocks
 *   inert     exited, or otherwise sure to run none of the program's code
 *
 * The kernel's list can skip a live thread, so a listing counts only if it agrees with the kernel's count of threads.
 */
#include "pagein/proof/threads.h"

#include "pagein/call/lock.h"
#include "pagein/proof/interrupt.h"
#include "pagein/proof/race.h"
#include "pagein/proof/stacks.h"
#include "pagein/sys/descriptors.h"
#include "pagein/sys/proc.h"

enum {
    LISTING_ATTEMPTS = 4,
    /* An awaited thread that uses this much CPU time without arriving is interrupted, or the wait is given up. */
    PATIENCE = MILLISECOND,
    PATIENCE_AFTER_INTERRUPT = 30 * MILLISECOND,
    SLICE = 4 * MILLISECOND,
    /* A thread is busy if it ran for one part in BUSY_SHARE of the latest period, which is at least this long. */
    BUSY_PERIOD = 4 * MILLISECOND,
    BUSY_SHARE = 4,
};

struct thread {
    uintptr_t tid;
    bool is_process; /* made by clone(CLONE_VM), without CLONE_THREAD */
    bool is_listed, is_awaited, is_inert, is_busy;
    int timer; /* of its interrupt */
    uint64_t checked_epoch;
    uint64_t awaited_epoch;
    int64_t awaited_cpu_time; /* when it was first found running in that epoch */
    int64_t period_start, period_cpu_time;
    uintptr_t parked_sp;
    struct home home;
    /* How it was last found blocked. The CPU time is 0 if it was not, or has been seen to run since. */
    int64_t cpu_time;
    uint64_t run_count, blocked_epoch;
    struct system_call call;
};

/* By id. A record that outlives its thread does no harm: whichever thread takes the id starts after the check. */
static struct list threads;
static size_t awaited_count;
static struct blind_spots blind_spots;
static bool all_are_listed; /* when the last check was made */
static bool list_is_in_use; /* the last check ran out of time, and the next goes on with the same list */

#define FOR_EACH_THREAD(each) FOR_EACH_ITEM (struct thread, each, &threads)

void threads_forget_after_fork(void) {
    threads = (struct list){0};
    awaited_count = 0;
    list_is_in_use = false;
}

static struct thread *find_thread(int tid) {
    size_t index = list_search(&threads, (uintptr_t)tid, sizeof(struct thread));
    struct thread *all = threads.items;
    return index < threads.count && all[index].tid == (uintptr_t)tid ? &all[index] : NULL;
}

/* Valid until the next call. NULL if memory ran out. */
static struct thread *record_of(int tid) {
    struct thread *thread = find_thread(tid);
    if (!thread &&
        (thread = list_insert(&threads, list_search(&threads, (uintptr_t)tid, sizeof *thread), sizeof *thread)))
        *thread = (struct thread){.tid = (uintptr_t)tid};
    return thread;
}

/* Negative if it has gone. */
static int64_t cpu_time_of(const struct thread *thread) {
    return read_clock(proc_cpu_clock((int)thread->tid, thread->is_process));
}

static void set_awaited(struct thread *thread, bool awaited) {
    awaited_count += (size_t)awaited - (size_t)thread->is_awaited;
    thread->is_awaited = awaited;
    if (!awaited) {
        interrupt_end(thread->timer);
        thread->timer = 0;
    }
}

bool threads_have_arrived(void) {
    return !awaited_count;
}

void threads_end_checks(void) {
    blind_spots = (struct blind_spots){0};
    list_is_in_use = false;
    FOR_EACH_THREAD (thread) {
        set_awaited(thread, false);
        thread->checked_epoch = 0;
    }
}

/* ---- The list ---- */

static bool add_thread(int tid, uint32_t inode) {
    (void)inode;
    if (race_hook(RACE_THREAD_LISTED, tid))
        return true;
    struct thread *thread = record_of(tid);
    if (thread) {
        thread->is_listed = true;
        thread->is_process = false;
    }
    return thread;
}

static bool add_if_sharing(int pid) {
    if (find_thread(pid) || !proc_shares_memory_with(pid))
        return true;
    struct thread *process = record_of(pid);
    if (process)
        process->is_process = true;
    return process;
}

static size_t count_threads(void) {
    return private_thread_is_alone() ? 1 : proc_thread_count();
}

/* Whether the list has every thread. It does if it is as long as the kernel's count, and each thread on it is still
 * alive after that count was taken. */
static bool list_is_complete(void) {
    size_t count = count_threads(), listed = 0;
    FOR_EACH_THREAD (thread)
        if (!thread->is_process && (++listed > count || (count > 1 && cpu_time_of(thread) < 0)))
            return false;
    return listed == count;
}

/* Leaves a record for each listed thread. Those of threads that the listing missed stay only if they are parked. */
static bool read_list(int caller, bool is_alone) {
    FOR_EACH_THREAD (thread)
        thread->is_listed = thread->is_process ? proc_shares_memory_with((int)thread->tid)
                                               : thread->tid == (uintptr_t)caller || thread->parked_sp;
    if (!is_alone && !(proc_uses_our_ids() && proc_each_thread(add_thread)))
        return false;
    struct thread *kept = threads.items;
    FOR_EACH_THREAD (thread) {
        if (thread->is_listed)
            *kept++ = *thread;
        else
            set_awaited(thread, false);
    }
    threads.count = (size_t)(kept - (struct thread *)threads.items);
    return true;
}

static enum keep_reason list_threads(int caller) {
    for (int attempt = 0; attempt < LISTING_ATTEMPTS; attempt++) {
        size_t count = count_threads();
        if (!count || !read_list(caller, count == 1))
            return KEEP_thread_list;
        if (count == 1 || list_is_complete())
            return KEEP_NOTHING;
    }
    return KEEP_thread_running; /* something is starting threads as fast as they can be listed */
}

struct census {
    const int *tids;
    size_t count;
    int caller;
    bool have_ended;
};

static bool is_among(int tid, const int *tids, size_t count) {
    while (count && tids[count - 1] != tid)
        count--;
    return count;
}

static void take_census(void *argument) {
    struct census *census = argument;
    enum keep_reason obstacle = list_threads(census->caller);
    census->have_ended = obstacle != KEEP_thread_running;
    FOR_EACH_THREAD (thread) {
        int tid = (int)thread->tid;
        if (!obstacle && !thread->is_process && tid != kernel(gettid, 0) && !is_among(tid, census->tids, census->count))
            census->have_ended = census->have_ended && proc_is_inert(tid);
    }
}

bool threads_have_ended_except(const int *tids, size_t count) {
    struct census census = {tids, count, (int)kernel(gettid, 0), true};
    if (proc_robust_list((int)kernel(getpid, 0)) || !record_of(census.caller))
        return false;
    with_private_descriptors(take_census, &census);
    return census.have_ended;
}

/* ---- One thread ---- */

static bool scan_thread(struct thread *thread, uintptr_t sp, const struct system_call *call) {
    struct stack_scan scan = stack_scan(!call);
    for (size_t i = 0; call && i <= SYSTEM_CALL_ARGUMENTS; i++)
        scan_register(&scan, i < SYSTEM_CALL_ARGUMENTS ? call->arguments[i] : call->pc);
    stacks_scan_thread(&scan, &thread->home, proc_robust_list((int)thread->tid), sp);
    if (call && !call->pc)
        blind_spots.hidden_epoch = larger(blind_spots.hidden_epoch, thread->blocked_epoch);
    if (scan.saw_return_probe)
        blind_spots.probed_epoch = larger(blind_spots.probed_epoch, call ? thread->blocked_epoch : pager.epoch);
    return !scan.reader.failed;
}

/* A hypervisor can stall the clock for a moment, so the scheduler's count is asked too, where the kernel keeps one. */
static bool did_not_run(const struct thread *thread) {
    return thread->cpu_time && cpu_time_of(thread) == thread->cpu_time &&
           (!thread->run_count || proc_run_count((int)thread->tid) == thread->run_count);
}

/* Notes the system call that a thread is blocked in. */
static enum keep_reason observe(struct thread *thread) {
    int tid = (int)thread->tid;
    thread->cpu_time = 0;
    thread->run_count = proc_run_count(tid);
    int64_t cpu_time = cpu_time_of(thread);
    enum task_activity activity = proc_activity(tid, &thread->call);
    if (activity == TASK_RUNNING)
        return KEEP_thread_running;
    if (activity == TASK_UNREADABLE || !proc_cpu_time_is_exact())
        return KEEP_thread_unreadable;
    /* Its child runs in this memory, and may not be on any list yet. */
    if (thread->call.number == SYS_clone || thread->call.number == SYS_clone3 || thread->call.number == SYS_vfork)
        return KEEP_thread_cloning;
    thread->cpu_time = cpu_time;
    thread->blocked_epoch = pager.epoch;
    return KEEP_NOTHING;
}

static enum keep_reason check_blocked(struct thread *thread) {
    int tid = (int)thread->tid;
    /* The thread that holds the private descriptors is doing this check. */
    if ((thread->is_inert = tid == kernel(gettid, 0) || (!proc_robust_list(tid) && proc_is_inert(tid))))
        return KEEP_NOTHING;
    enum keep_reason obstacle =
        thread->cpu_time && cpu_time_of(thread) == thread->cpu_time ? KEEP_NOTHING : observe(thread);
    if (!obstacle) {
        race_hook(RACE_THREAD_OBSERVED, tid);
        bool scanned = scan_thread(thread, thread->call.sp, &thread->call);
        obstacle = !did_not_run(thread) ? KEEP_thread_running : scanned ? KEEP_NOTHING : KEEP_thread_unreadable;
    }
    if (!obstacle)
        return KEEP_NOTHING;
    thread->cpu_time = 0;
    return (thread->is_inert = cpu_time_of(thread) < 0) ? KEEP_NOTHING : obstacle;
}

/* `sp` is 0 unless the thread is in the pager. */
static enum keep_reason check_thread(struct thread *thread, uintptr_t sp) {
    if (sp) {
        thread->cpu_time = 0;
        thread->is_inert = false;
    }
    enum keep_reason obstacle = !sp                             ? check_blocked(thread)
                                : scan_thread(thread, sp, NULL) ? KEEP_NOTHING
                                                                : KEEP_thread_unreadable;
    if (!obstacle) {
        thread->checked_epoch = pager.epoch;
        set_awaited(thread, false);
    }
    return obstacle;
}

static int tid_of(struct caller *caller) {
    return caller->tid = caller->tid ? caller->tid : (int)kernel(gettid, 0);
}

bool threads_can_lead(struct caller *caller) {
    return proc_robust_list(0) && record_of(tid_of(caller));
}

bool threads_check_in(struct caller *caller) {
    struct thread *thread = find_thread(tid_of(caller));
    if (!thread && threads_can_lead(caller))
        thread = find_thread(caller->tid);
    if (thread && thread->checked_epoch < pager.epoch)
        check_thread(thread, caller->sp);
    if (thread) {
        set_awaited(thread, false);
        thread->blocked_epoch = 0; /* a wait for the lock was no sleep of the program's */
    }
    return thread;
}

void threads_park(struct caller *caller, bool parked) {
    struct thread *thread = find_thread(tid_of(caller));
    if (thread)
        thread->parked_sp = parked ? caller->sp : 0;
    caller->is_parked = parked;
}

bool threads_are_all_parked(void) {
    size_t parked = 0;
    FOR_EACH_THREAD (thread)
        parked += thread->parked_sp && !thread->is_process;
    return parked && parked + 1 == proc_thread_count() && !threads_include_a_process();
}

/* ---- All of them ---- */

/* Where its frames begin if it is in the pager; else 0. */
static uintptr_t frozen_sp(const struct thread *thread, const struct caller *caller) {
    return thread->tid == (uintptr_t)caller->tid ? caller->sp : thread->parked_sp;
}

static bool is_still(const struct thread *thread) {
    return thread->is_inert || (thread->cpu_time && cpu_time_of(thread) == thread->cpu_time);
}

/* Returns whether the thread may yet arrive. */
static bool await_thread(struct thread *thread, bool may_interrupt) {
    int64_t cpu_time = cpu_time_of(thread);
    if (thread->awaited_epoch != pager.epoch) {
        thread->awaited_epoch = pager.epoch;
        thread->awaited_cpu_time = cpu_time;
    }
    set_awaited(thread, true);
    if (cpu_time - thread->awaited_cpu_time < (thread->timer ? PATIENCE_AFTER_INTERRUPT : PATIENCE))
        return true;
    if (!may_interrupt || thread->timer || thread->is_process || !(thread->timer = interrupt_start((int)thread->tid)))
        return false;
    thread->awaited_cpu_time = cpu_time;
    pager.stats.interrupts++;
    return true;
}

/* The first obstacle stands, unless waiting may help against it and not against a later one. */
static void note_obstacle(struct obstacle *first, struct obstacle next) {
    if (next.reason && (!first->reason || (first->waiting_may_help && !next.waiting_may_help)))
        *first = next;
}

static bool is_busy(struct thread *thread) {
    int64_t now = read_clock(CLOCK_MONOTONIC), period = now - thread->period_start;
    if (period >= BUSY_PERIOD) {
        int64_t cpu_time = cpu_time_of(thread);
        thread->is_busy = thread->period_start && (cpu_time - thread->period_cpu_time) * BUSY_SHARE >= period;
        thread->period_start = now;
        thread->period_cpu_time = cpu_time;
    }
    return thread->is_busy;
}

/* A busy thread that is found blocked would wake during the scan, unless it waits for the pager's lock. */
static bool must_be_parked(struct thread *thread, enum hold hold) {
    /* is_busy() takes the samples that a later hold goes by, so it is called without one too. */
    if (thread->is_inert || !is_busy(thread) || hold == HOLD_NONE)
        return false;
    struct system_call call;
    return proc_activity((int)thread->tid, &call) != TASK_IN_SYSTEM_CALL || call.number != SYS_futex ||
           !is_lock_futex(call.arguments[0]);
}

static struct obstacle check_one(struct thread *thread, uintptr_t sp, struct means means, enum hold hold) {
    int tid = (int)thread->tid;
    if (thread->is_process && proc_thread_count_of(tid) > 1)
        return (struct obstacle){.reason = KEEP_thread_foreign, .tid = tid};
    if (!sp && means.may_interrupt && must_be_parked(thread, hold) && await_thread(thread, true))
        return (struct obstacle){.reason = KEEP_thread_running, .tid = tid, .waiting_may_help = true};
    bool has_slept = thread->checked_epoch == pager.epoch && thread->blocked_epoch == pager.epoch;
    struct obstacle obstacle = {.reason = check_thread(thread, sp), .tid = tid};
    /* A thread whose state is hidden may well be running too. */
    if (!sp && (obstacle.reason == KEEP_thread_running || obstacle.reason == KEEP_thread_unreadable))
        obstacle.waiting_may_help = await_thread(thread, means.may_interrupt);
    return !sp && has_slept && hold == HOLD_BUSY ? (struct obstacle){0} : obstacle;
}

/* Checks each listed thread that needs it, and returns the obstacle that matters most. A `deadline` of 0 is none. */
static struct obstacle check_listed(const struct caller *caller, struct means means, enum hold hold, int64_t deadline) {
    struct obstacle first = {0};
    bool has_children = proc_has_children();
    if (has_children && !proc_uses_our_ids())
        return (struct obstacle){.reason = KEEP_thread_list};
    for (size_t i = 0; i < threads.count; i++) {
        struct thread *thread = (struct thread *)threads.items + i;
        uintptr_t sp = frozen_sp(thread, caller);
        size_t count = threads.count;
        bool is_checked = thread->checked_epoch == pager.epoch;
        if (!sp && is_checked && (hold == HOLD_NONE || is_still(thread))) {
            /* One that checked itself could not look for its children. */
            if (has_children && !thread->cpu_time && !proc_each_child((int)thread->tid, add_if_sharing))
                note_obstacle(&first, (struct obstacle){.reason = KEEP_thread_list});
        } else if (!sp && deadline && read_clock(CLOCK_MONOTONIC) > deadline) {
            list_is_in_use = true;
            return (struct obstacle){.reason = KEEP_proof_under_way, .waiting_may_help = true};
        } else {
            struct obstacle obstacle = check_one(thread, sp, means, hold);
            if (!obstacle.reason && has_children && !proc_each_child((int)thread->tid, add_if_sharing))
                obstacle.reason = KEEP_thread_list;
            note_obstacle(&first, obstacle);
        }
        /* A child that shares memory has been added, perhaps among those that are done. */
        i = threads.count == count ? i : SIZE_MAX;
    }
    return first;
}

struct obstacle threads_check_all(const struct caller *caller, struct means means, enum hold hold) {
    int64_t deadline = means.may_wait ? 0 : read_clock(CLOCK_MONOTONIC) + SLICE;
    stacks_expect_changes();
    for (int attempt = 0; attempt < LISTING_ATTEMPTS; attempt++) {
        enum keep_reason unlisted = list_is_in_use ? KEEP_NOTHING : list_threads(caller->tid);
        list_is_in_use = false;
        if (unlisted)
            return (struct obstacle){.reason = unlisted, .waiting_may_help = unlisted == KEEP_thread_running};
        struct obstacle obstacle = check_listed(caller, means, hold, deadline);
        if (obstacle.reason)
            return obstacle;
        if ((all_are_listed = threads_are_one() || list_is_complete()))
            return (struct obstacle){0};
    }
    /* A thread that began after the listing can enter no armed body, but pinned code has no entry to arm. */
    return (struct obstacle){.reason = pager.retired ? KEEP_thread_running : KEEP_NOTHING, .waiting_may_help = true};
}

struct obstacle threads_check_strays(const struct caller *caller, struct means means) {
    size_t count = threads.count;
    if (!sharers_search() || !sharers_each_of_memory(add_if_sharing))
        return (struct obstacle){.reason = KEEP_thread_list};
    return threads.count == count ? (struct obstacle){0} : check_listed(caller, means, HOLD_NONE, 0);
}

bool threads_are_one(void) {
    return threads.count == 1;
}

bool threads_include_a_process(void) {
    FOR_EACH_THREAD (thread)
        if (thread->is_process)
            return true;
    return false;
}

bool threads_are_still(const struct caller *caller) {
    FOR_EACH_THREAD (thread)
        if (thread->checked_epoch != pager.epoch || !(frozen_sp(thread, caller) || is_still(thread)))
            return false;
    return all_are_listed;
}

bool thread_is_still(int tid) {
    const struct thread *thread = find_thread(tid);
    return thread && is_still(thread);
}

struct blind_spots threads_blind_spots(void) {
    return blind_spots;
}

/* A fiber that was carved from one thread's stack can be resumed by another, and then no saved stack pointer is left.
 */
static bool are_in_use(const struct caller *caller, struct span frames) {
    FOR_EACH_THREAD (thread) {
        uintptr_t sp = frozen_sp(thread, caller);
        if (span_holds(frames, sp ? sp : thread->call.sp))
            return true;
    }
    return false;
}

bool threads_find_dead_frames(const struct caller *caller, uintptr_t slot, struct dead_frames *out) {
    FOR_EACH_THREAD (thread) {
        bool is_frozen = frozen_sp(thread, caller);
        *out = (struct dead_frames){{thread->home.span.start, thread->home.lowest_frame},
                                    is_frozen ? 0 : (int)thread->tid};
        if (out->span.end && !thread->is_inert && (is_frozen || thread->cpu_time) && span_holds(out->span, slot))
            return !are_in_use(caller, out->span);
    }
    return false;
}

bool threads_use_control_block(struct span control_block) {
    FOR_EACH_THREAD (thread)
        if (!thread->is_inert && span_holds(control_block, thread->home.robust_list))
            return true;
    return false;
}
