/*
 * Drives a collection: asks pacing.c whether to prove, advances the proof, holds the roll call, and has reclaim.c free
 * what was proved idle. Page-in, the idle timer and the host's requests call it, from their jobs.
 *
 * No function here sleeps. To wait, it returns a time, and the job drops the lock for that long. The thread that begins
 * a roll call is its leader, and tries the proof again at intervals; each such try is a look.
 */
#include "pagein/evict/collect.h"

#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/evict/pacing.h"
#include "pagein/evict/policy.h"
#include "pagein/evict/reclaim.h"
#include "pagein/proof/forked_scan.h"
#include "pagein/proof/proof.h"

enum {
    /* These limits matter only on a machine so busy that threads get no CPU. */
    WAIT_LIMIT = 25 * MILLISECOND,
    THOROUGH_WAIT_LIMIT = 250 * MILLISECOND,
    /* After this long, a roll call holds only the busy threads. */
    STILLNESS_LIMIT = 25 * MILLISECOND,
    /* The leader looks again at intervals, since an awaited thread may block or exit instead of arriving. */
    LOOK_INTERVAL = 100 * MICROSECOND,
    LOOK_INTERVAL_IN_PASSING = MILLISECOND,
    PAUSE_DOUBLINGS = 7,
};

/* After several roll calls in a row have failed, there is a growing pause before the next. */
static int64_t no_wait_before, next_look;
static unsigned vain_waits;
static bool is_stuck; /* trying again at once would only meet the same obstacle */

/* Ends the roll call, if there is one, and wakes the threads that wait in it. */
static void end_wait(bool succeeded) {
    struct roll_call *roll_call = &pager.roll_call;
    if (!roll_call->deadline)
        return;
    roll_call->deadline = 0;
    wake_waiting_jobs();
    int64_t now = read_clock(CLOCK_MONOTONIC);
    vain_waits = succeeded ? 0 : vain_waits + 1;
    unsigned borne = pager.options.stress ? STRESS_RETRIES : 2;
    no_wait_before =
        vain_waits <= borne ? 0 : now + ((now - roll_call->started) << smaller(vain_waits - borne, PAUSE_DOUBLINGS));
}

/* Records in the statistics why a collection kept what it did. */
static void note_kept(enum keep_reason reason, int tid) {
    /* Looking at a proof that is under way is no new collection. */
    pager.stats.kept[reason] += reason && !(reason == KEEP_proof_under_way && pager.stats.last_kept == reason);
    pager.stats.last_kept = reason;
    pager.stats.last_kept_thread = tid;
}

/* Ends a try at the proof, with or without success, and frees whatever has been newly proved idle. */
static void conclude(struct obstacle obstacle) {
    static uint64_t reclaimed_epoch;
    struct goal goal = pager.roll_call.goal;
    bool goes_well = !obstacle.reason || obstacle.reason == KEEP_proof_under_way ||
                     obstacle.reason == KEEP_second_proof || obstacle.reason == KEEP_uninherited_stack;
    is_stuck = !goes_well;
    if (is_stuck && !obstacle.waiting_may_help)
        pacing_note_failure();
    end_wait(goes_well);
    if (reclaimed_epoch != pager.proved_epoch) {
        size_t before = pacing_garbage_bytes();
        reclaimed_epoch = pager.proved_epoch;
        reclaim(goal);
        pacing_note_freed(before - smaller(before, pacing_garbage_bytes()));
    }
    note_kept(!obstacle.reason && pager.retired ? KEEP_in_use : obstacle.reason, obstacle.tid);
    policy_note_collection(goal);
}

static int64_t wait_in_roll_call(struct caller *caller, int64_t now) {
    const struct roll_call *roll_call = &pager.roll_call;
    threads_park(caller, true);
    caller->roll_call = roll_call->started;
    int64_t left = roll_call->deadline - now;
    return caller->leads_roll_call ? (int64_t)smaller(left, LOOK_INTERVAL + (now - roll_call->started) / 4) : left;
}

/* Advances the proof, and returns whether to go on waiting for threads, as any hold does. Where waiting is of no use,
 * it tries once more without a hold. */
static bool try_proof(struct caller *caller, enum hold hold) {
    struct means *means = &pager.roll_call.means;
    struct obstacle obstacle = proof_advance(caller, *means, hold);
    if (obstacle.needs_hold && !pager.roll_call.deadline && read_clock(CLOCK_MONOTONIC) >= no_wait_before) {
        means->may_wait = true;
        obstacle = proof_advance(caller, *means, hold = HOLD_BUSY);
    }
    if (obstacle.waiting_may_help && hold != HOLD_NONE)
        return true;
    if (hold != HOLD_NONE && proof_is_under_way() && !forked_scan_is_under_way())
        obstacle = proof_advance(caller, *means, HOLD_NONE);
    conclude(obstacle);
    return false;
}

/* Checks the calling thread for the proof under way, and tries the proof if that is due. Returns how long the thread is
 * to wait in the roll call, or 0. */
static int64_t answer_roll_call(struct caller *caller) {
    const struct roll_call *roll_call = &pager.roll_call;
    if (caller->is_parked)
        threads_park(caller, false);
    if (!proof_is_under_way() || forked_scan_is_under_way() || !threads_check_in(caller) || !roll_call->deadline)
        return 0;
    /* Nobody waits twice in one call, or a stream of roll calls could starve it. */
    bool waits = !caller->roll_call || caller->roll_call == roll_call->started;
    caller->leads_roll_call &= waits;
    int64_t now = read_clock(CLOCK_MONOTONIC);
    if ((threads_have_arrived() || (caller->leads_roll_call && now >= next_look) || now >= roll_call->deadline) &&
        threads_can_lead(caller)) {
        try_proof(caller, now >= roll_call->deadline                   ? HOLD_NONE
                          : now - roll_call->started < STILLNESS_LIMIT ? HOLD_ALL
                                                                       : HOLD_BUSY);
        /* A look holds the lock, which the awaited threads need. So the next comes no sooner than this one took. */
        int64_t began = now;
        now = read_clock(CLOCK_MONOTONIC);
        next_look = now + (now - began);
    }
    return waits && now < roll_call->deadline ? wait_in_roll_call(caller, now) : 0;
}

/* A goal that is still pending must not be lost to a smaller one. */
static struct goal combine(struct goal a, struct goal b) {
    return (struct goal){.for_budget = a.for_budget || b.for_budget,
                         .target_bytes = b.target_bytes == SIZE_MAX ? a.target_bytes : b.target_bytes,
                         .idle_bytes = larger(a.idle_bytes, b.idle_bytes),
                         .unwanted_bodies = a.unwanted_bodies || b.unwanted_bodies};
}

/* Begins a proof or takes up the one that is under way. */
static int64_t work_on_proof(struct caller *caller, struct goal goal, struct means means) {
    struct roll_call *roll_call = &pager.roll_call;
    roll_call->goal = proof_is_under_way() ? combine(roll_call->goal, goal) : goal;
    if (roll_call->deadline) {
        caller->roll_call = 0;
        is_stuck = false;
        return means.may_wait ? answer_roll_call(caller) : 0;
    }
    int64_t now = read_clock(CLOCK_MONOTONIC);
    if (!proof_is_under_way()) {
        linked_forget_unmapped();
        proof_begin();
    } else if (!means.may_wait && (is_stuck || !threads_have_arrived()) && now < next_look) {
        return 0;
    }
    means.may_wait &= means.is_thorough || now >= no_wait_before;
    roll_call->means = means;
    bool waits = try_proof(caller, means.may_wait ? HOLD_ALL : HOLD_NONE);
    int64_t began = now;
    now = read_clock(CLOCK_MONOTONIC);
    next_look = now + (waits ? LOOK_INTERVAL : LOOK_INTERVAL_IN_PASSING + 2 * (now - began));
    if (!waits)
        return 0;
    policy_arm_all();
    roll_call->started = now;
    roll_call->deadline = now + (means.is_thorough ? THOROUGH_WAIT_LIMIT : WAIT_LIMIT);
    caller->leads_roll_call = true;
    return wait_in_roll_call(caller, now);
}

/* A thorough collection goes on until a proof that began after it has succeeded, or one is stuck. */
static int64_t pursue(struct caller *caller) {
    while (caller->wanted_epoch > pager.proved_epoch && !is_stuck) {
        int64_t wait = work_on_proof(caller, caller->goal, EVERY_MEANS);
        if (wait || (!is_stuck && proof_is_under_way()))
            return wait ? wait : LOOK_INTERVAL_IN_PASSING;
    }
    caller->wanted_epoch = 0;
    return 0;
}

int64_t collect_attend(struct caller *caller) {
    int64_t wait = answer_roll_call(caller);
    return wait || !caller->wanted_epoch ? wait : pursue(caller);
}

int64_t collect(struct caller *caller, struct goal goal, bool may_wait) {
    /* A body that an earlier proof found idle stays so until it is called, so one proof serves many evictions. */
    if (goal.for_budget && !goal.is_requested && reclaim_for_budget(goal)) {
        policy_note_collection(goal);
        return 0;
    }
    struct means means = {0};
    if (!pacing_choose_means(goal, may_wait, &means) && !forked_scan_is_under_way()) {
        note_kept(KEEP_too_little, 0);
        policy_note_collection(goal);
        return 0;
    }
    if (!means.is_thorough)
        return work_on_proof(caller, goal, means);
    caller->goal = goal;
    caller->wanted_epoch = pager.epoch + 1;
    is_stuck = false;
    return pursue(caller);
}
