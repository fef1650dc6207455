#include "pagein/collect.h"

#include "pagein/linked.h"
#include "pagein/lock.h"
#include "pagein/policy.h"
#include "pagein/proc.h"
#include "pagein/reclaim.h"
#include "pagein/signs.h"

/* The limit matters only on a machine so busy that threads get no CPU. The leader looks again at intervals, since an
 * awaited thread may block or exit instead of arriving. */
enum { WAIT_LIMIT = 25 * MILLISECOND, LOOK_INTERVAL = 100 * MICROSECOND, PAUSE_DOUBLINGS = 7 };

/* After several waits that came to nothing, there is a growing pause before the next. */
static int64_t no_wait_before;
static unsigned vain_waits;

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

static void conclude(struct proof proof) {
    struct roll_call *roll_call = &pager.roll_call;
    pager.stats.kept[proof.obstacle] += proof.obstacle != KEEP_NOTHING;
    pager.stats.last_kept = proof.obstacle;
    pager.stats.last_kept_thread = proof.tid;
    roll_call->is_open = proof.obstacle && !threads_have_arrived() && !threads_must_be_still();
    end_wait(!proof.obstacle);
    if (proof.epoch)
        reclaim(roll_call->goal, proof.epoch);
    policy_note_collection(roll_call->goal);
}

static int64_t wait_in_roll_call(struct caller *caller, int64_t now) {
    const struct roll_call *roll_call = &pager.roll_call;
    threads_park(caller, true);
    caller->roll_call = roll_call->started;
    int64_t left = roll_call->deadline - now;
    return caller->leads_roll_call ? (int64_t)smaller(left, LOOK_INTERVAL + (now - roll_call->started) / 4) : left;
}

int64_t collect_attend(struct caller *caller) {
    const struct roll_call *roll_call = &pager.roll_call;
    if (caller->is_parked)
        threads_park(caller, false);
    if (!roll_call->is_open || !threads_check_in(caller))
        return 0;
    /* Nobody waits twice in one call, or a stream of roll calls could starve it. */
    bool waits = roll_call->deadline && (!caller->roll_call || caller->roll_call == roll_call->started);
    caller->leads_roll_call &= waits;
    int64_t now = roll_call->deadline ? read_clock(CLOCK_MONOTONIC) : 0;
    if (threads_have_arrived() || caller->leads_roll_call || now > roll_call->deadline) {
        struct proof proof = threads_prove(caller);
        if (!proof.obstacle || !proof.waiting_may_help || now >= roll_call->deadline)
            conclude(proof);
    }
    return waits && now < roll_call->deadline ? wait_in_roll_call(caller, now) : 0;
}

/* A goal that is still pending must not be lost to a smaller one. */
static struct goal combine(struct goal a, struct goal b) {
    return (struct goal){.for_budget = a.for_budget || b.for_budget,
                         .target_bytes = b.target_bytes == SIZE_MAX ? a.target_bytes : b.target_bytes,
                         .idle_bodies = a.idle_bodies || b.idle_bodies,
                         .unwanted_bodies = a.unwanted_bodies || b.unwanted_bodies};
}

int64_t collect(struct caller *caller, struct goal goal, bool may_wait) {
    struct roll_call *roll_call = &pager.roll_call;
    roll_call->goal = roll_call->is_open ? combine(roll_call->goal, goal) : goal;
    if (roll_call->deadline) {
        caller->roll_call = 0;
        return may_wait ? collect_attend(caller) : 0;
    }
    pager.stats.collections++;
    linked_forget_unmapped();

    /* The barrier: a thread that is seen blocked from here on will find the entries armed when it wakes. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    size_t thread_count = proc_thread_count();
    if (!thread_count || !signs_refresh(thread_count == 1 && proc_thread_robust_list(0))) {
        conclude((struct proof){.obstacle = thread_count ? KEEP_libraries_changing : KEEP_thread_list});
        return 0;
    }
    pager.epoch++;

    struct proof proof = threads_prove(caller);
    int64_t now = proof.obstacle ? read_clock(CLOCK_MONOTONIC) : 0;
    if (!proof.obstacle || !proof.waiting_may_help || !may_wait || now < no_wait_before) {
        conclude(proof);
        return 0;
    }
    policy_arm_all();
    *roll_call = (struct roll_call){true, roll_call->goal, now, now + WAIT_LIMIT};
    caller->leads_roll_call = true;
    return wait_in_roll_call(caller, now);
}
