/*
 * Decides when a method is hot, measured or cold, and asks for its next tier. docs/internals/tiers.md explains the
 * numbers. It runs on the thread whose counter ran out, on the sampler's thread, and as a module is unloaded.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"
#include "jit/host/tiers/next_run.h"

enum { POLL_INTERVAL = 20000 /* calls and back edges */, STEP_INTERVAL = 2 * MILLISECOND, RUN_PER_WINDOW = 100 };
enum { START_UP_GAP = 30 * MILLISECOND, LONG_RUN = 100 * MILLISECOND, MANY_NEW_METHODS = 10 };
/* Installing a body costs each run a fixed time, and more for its size. If a method ran fewer blocks, better code saves
 * less than that. */
enum { BLOCKS_WORTH_OPTIMISING = 30000, BLOCKS_PER_SLOT = 500 };
#define LONGEST_WINDOW (UINT64_C(4) * SECOND)

static int64_t next_step, last_first_call;
static bool has_run_long; /* set as a run ends */

void note_first_call(void) {
    last_first_call = process_cpu_time();
}

/* Returns how much CPU time a method is measured for. First-tier code is too slow to stay in. A run that starts in
 * cached profiling code is the one chance to see all of a program's phases. Any other run needs time to win back the
 * cost. */
static uint64_t window_of(const struct tiered *method) {
    if (settings.wait || method->tier != TIER_PROFILING)
        return 0;
    if (method->is_from_cache)
        return LONGEST_WINDOW;
    bool has_new_script = method->generation && flags_of(method) & LINK_IS_INTERPRETER;
    uint64_t shortest = has_new_script ? SECOND : is_lazy(method->unit) ? SECOND / 2 : SECOND / 20;
    return smaller(larger((uint64_t)method->hot_since / RUN_PER_WINDOW, shortest), LONGEST_WINDOW);
}

/* `now` is 0 when the run is over. Precompiled code then counts as measured only if a long run profiled it from the
 * start, or if this profile only adds to an earlier one, and no interpreter's call may have been missed. A window that
 * began in a parent process is over too. */
static bool is_measured(const struct tiered *method, int64_t now) {
    if (!now)
        return is_lazy(method->unit) || (method->is_from_cache && has_run_long) ||
               (method->generation && method->counts->calls && !(flags_of(method) & LINK_IS_INTERPRETER));
    return (uint64_t)(now - method->hot_since) >= window_of(method);
}

/* Only a run that began in profiling code can prove a method cold. An interpreter is never cold, since it is called
 * once and the sampler would not find it again. */
static bool proves_cold(const struct tiered *method) {
    if (settings.wait || !method->is_from_cache || is_lazy(method->unit) || method->has_warmed_up ||
        method->generation || flags_of(method) & LINK_IS_INTERPRETER)
        return false;
    uint64_t blocks = 0;
    for (size_t i = 2 * (size_t)method->site_count; i < method->slot_count; i++)
        blocks += method->counts->slots[i];
    return blocks < BLOCKS_WORTH_OPTIMISING + (uint64_t)BLOCKS_PER_SLOT * method->slot_count;
}

static void choose_next_tier(struct tiered *method, int64_t now) {
    if (!method->hot_since || !can_ask_for_tier(method) || method->tier == TIER_OPTIMISED || !has_code(method))
        return;
    if (!method->slot_count || (method->is_cold && method->tier == TIER_BUILT)) {
        method_want_profiling(method);
    } else if (!method->is_cold && is_measured(method, now)) {
        /* Optimising takes seconds, and the built code is faster than profiling code meanwhile. */
        if (now && !settings.wait && !is_lazy(method->unit))
            method_restore(method);
        method_end_measuring(method, proves_cold(method));
    }
}

static void choose_all(const struct table *module, int64_t now) {
    FOR_EACH_UNIT_OF (unit, module)
        if (unit->is_active)
            FOR_EACH_TIERED (method, unit)
                choose_next_tier(method, now);
}

void promote(void) {
    int64_t start = read_clock(CLOCK_MONOTONIC);
    collect_background_code();
    int64_t now = process_cpu_time();
    choose_all(NULL, now);
    /* Background compiles wait while first calls keep coming. The difference is unsigned, as a fork resets the
     * clock. */
    bool is_starting = !settings.wait && last_first_call && (uint64_t)(now - last_first_call) < START_UP_GAP;
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT && !is_starting; tier++)
        send_for_code(tier, settings.wait);
    sweep_parcel_memory();
    /* The interval grows with the cost of this step, which so takes a small share of the time. */
    int64_t end = read_clock(CLOCK_MONOTONIC);
    __atomic_store_n(&next_step, end + STEP_INTERVAL + (int64_t)smaller(50 * (end - start), 20 * MILLISECOND),
                     __ATOMIC_RELAXED);
}

static bool is_new(const struct tiered *method) {
    return method->tier == TIER_BUILT && method->has_run && !method->is_cold && !method->is_final;
}

/* Sampling misses methods that are hot only briefly, and inlining needs the weights of callees too. So the next run
 * profiles every precompiled method that ran. A few new methods without loops are not worth delaying the exit for. */
static void plan_next_run(const struct table *module, bool has_live_table) {
    size_t new_count = 0;
    FOR_EACH_UNIT_OF (unit, module) {
        if (is_lazy(unit))
            continue;
        if (has_live_table)
            note_last_calls(unit);
        FOR_EACH_TIERED (method, unit)
            new_count += is_new(method);
    }
    FOR_EACH_UNIT_OF (unit, module)
        if (!is_lazy(unit))
            FOR_EACH_TIERED (method, unit)
                if (method->tier == TIER_PROFILING ||
                    (is_new(method) && (new_count >= MANY_NEW_METHODS || flags_of(method) & LINK_HAS_LOOP)))
                    method_mark_hot(method);
}

void promote_before_leaving(const struct table *module, bool has_live_table) {
    if (settings.cache && settings.wait) {
        promote();
    } else if (settings.cache) {
        if ((has_run_long = process_cpu_time() > LONG_RUN))
            plan_next_run(module, has_live_table);
        choose_all(module, 0);
        order_for_next_run(module, has_live_table);
    }
}

bool is_step_due(void) {
    return settings.wait || read_clock(CLOCK_MONOTONIC) >= __atomic_load_n(&next_step, __ATOMIC_RELAXED);
}

/* Under THAW_WAIT, the batches grow, so that the program does not wait once for each hot method. */
static bool is_time_to_promote(const struct method_counts *counts) {
    const struct tiered *method = counts->owner;
    static uint32_t reported, due;
    if (!settings.wait)
        return is_step_due();
    if (++reported < due && !method->hot_since && counts->rank == rank_of(method))
        return false;
    due = reported + reported / 2;
    return true;
}

/* The counts may be those of an earlier version, in a call that has not returned. That too makes a method hot, unless
 * the call can move on and be measured there. Optimised code polls only for the surprises at its gates. */
void poll_counts(struct method_counts *counts) {
    uint64_t mask;
    struct tiered *method = counts->owner;
    counts->countdown = POLL_INTERVAL;
    bool is_time = is_time_to_promote(counts), was_current = counts->rank == rank_of(method);
    bool is_surprised = was_current && method->tier == TIER_OPTIMISED;
    if (!is_surprised && (was_current || !counts->gate_count))
        method_mark_hot(method);
    if ((is_time || is_surprised) && tiers_try_lock(&mask)) {
        if (is_surprised)
            note_surprises(method, SURPRISES_PER_POLL);
        if (is_time)
            promote();
        /* Under THAW_WAIT, a loop moves as soon as it has reached the threshold itself. */
        if (was_current && counts->rank != rank_of(method) && settings.wait)
            counts->countdown = (int64_t)smaller(settings.threshold, POLL_INTERVAL);
        else
            move_call_on(counts);
        tiers_unlock(&mask);
    }
}
