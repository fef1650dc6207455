/*
 * Finds the hot methods of precompiled code, which has no counters. To take a sample, a service thread arms the
 * methods' jump table entries, sleeps briefly, and sees which were called. Unlike sampling the PC, that needs no signal
 * and no permission. It costs each running method one trip through the trampoline.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"

#define ENDLESS_RUN (INT64_C(30) * SECOND)
enum {
    SAMPLE_WINDOW = 300 * MICROSECOND,
    SHORTEST_PAUSE = 15 * MILLISECOND,
    LONGEST_PAUSE = 200 * MILLISECOND,
    PAUSE_PER_COST = 100, /* so that sampling takes at most 1% of the time */
    ARMING_COST = 2 * MICROSECOND,
    SAMPLES_UNTIL_HOT = 5, /* with fewer, briefly busy methods would swamp the helpers */
    SAMPLES_UNTIL_HOT_AGAIN = 25,
    FEW_LOOPS = 32,
    BATCH = 64,
};

static bool is_watched(const struct tiered *method) {
    return method->tier == TIER_BUILT && !method->hot_since && can_ask_for_tier(method);
}

static bool was_called(const struct tiered *method) {
    const struct entry *entry = (const struct entry *)stub_entry_address(method->stub, (uintptr_t)method->stub);
    return __atomic_load_n(&entry->target, __ATOMIC_RELAXED) != (uintptr_t)method->stub - STUB_CALL_SIZE;
}

/* Arms the entries that were called since they were last armed, and returns their number. */
static size_t arm(struct tiered_unit *unit, bool has_started) {
    void *stubs[BATCH];
    size_t count = 0;
    FOR_EACH_TIERED (method, unit) {
        if (!is_watched(method) || !was_called(method))
            continue;
        if (has_started)
            method_mark_run(method);
        stubs[count++ % BATCH] = method->stub;
        if (count % BATCH == 0)
            pager_arm(stubs, BATCH);
    }
    if (count % BATCH)
        pager_arm(stubs, count % BATCH);
    return count;
}

void sample_unit(struct tiered_unit *unit) {
    if (!settings.wait) {
        arm(unit, false);
        return;
    }
    FOR_EACH_TIERED (method, unit)
        if (method->tier == TIER_BUILT)
            method_mark_hot(method);
    promote();
}

void note_last_calls(struct tiered_unit *unit) {
    FOR_EACH_TIERED (method, unit)
        if (is_watched(method) && was_called(method))
            method_mark_run(method);
}

/* No sample finds a method that is called once and never returns. Any method that has run and has a loop may be one.
 * Only a later run can gain from optimising it, so that waits for the exit, unless the run `seems_endless`. */
static void find_hot_methods(bool seems_endless) {
    size_t loop_count = 0;
    FOR_EACH_UNIT (unit)
        FOR_EACH_TIERED (method, unit)
            loop_count += method->has_run && flags_of(method) & LINK_HAS_LOOP;
    uint32_t suspect = !seems_endless ? 0 : loop_count <= FEW_LOOPS ? LINK_HAS_LOOP : LINK_IS_INTERPRETER;
    FOR_EACH_UNIT (unit) {
        FOR_EACH_TIERED (method, unit) {
            if (is_lazy(unit) || !is_watched(method))
                continue;
            if (was_called(method))
                method_count_sample(method);
            if (method->samples >= (method->is_cold ? SAMPLES_UNTIL_HOT_AGAIN : SAMPLES_UNTIL_HOT) ||
                (method->has_run && !method->is_cold && flags_of(method) & suspect))
                method_mark_hot(method);
        }
    }
}

static void pause_for(int64_t nanoseconds) {
    kernel(nanosleep, (&(struct timespec){0, nanoseconds}), 0);
}

static int64_t program_time(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Returns how many methods were armed. If the program `is_starved` of CPU, the sample lasts until it has run a
 * little. */
static size_t take_sample(bool is_starved, bool seems_endless) {
    size_t armed = 0;
    uint64_t mask;
    tiers_lock(&mask);
    FOR_EACH_UNIT (unit)
        armed += is_lazy(unit) ? 0 : arm(unit, true);
    tiers_unlock(&mask);
    int64_t start = program_time(), pause = SAMPLE_WINDOW;
    do
        pause_for(pause);
    while (is_starved && program_time() - start < SAMPLE_WINDOW / 2 && (pause += pause / 2) < LONGEST_PAUSE / 2);
    tiers_lock(&mask);
    find_hot_methods(seems_endless);
    tiers_unlock(&mask);
    return armed;
}

/* The thread's loop. Early samples tell the most, so the pauses grow as the program runs, and while it is idle. */
static void run_sampler(void) {
    int64_t pause = SHORTEST_PAUSE / 4, start = program_time(), before = start,
            last_sample = read_clock(CLOCK_MONOTONIC);
    while (!pager_program_has_ended()) {
        pause_for(pause);
        int64_t now = program_time();
        uint64_t fitting = 2 * (uint64_t)pause, mask;
        if (now - before >= SHORTEST_PAUSE / 4) {
            size_t armed =
                take_sample(2 * (now - before) < read_clock(CLOCK_MONOTONIC) - last_sample, now - start > ENDLESS_RUN);
            fitting = larger((uint64_t)(now - start) / PAUSE_PER_COST, armed * ARMING_COST * PAUSE_PER_COST);
            before = program_time();
            last_sample = read_clock(CLOCK_MONOTONIC);
        }
        pause = (int64_t)smaller(larger(fitting, SHORTEST_PAUSE), LONGEST_PAUSE);
        tiers_lock(&mask);
        promote();
        tiers_unlock(&mask);
    }
}

/* If the thread cannot start, the program keeps its built or cached code. */
void start_sampler(void) {
    static bool is_started;
    if (!settings.wait && !__atomic_exchange_n(&is_started, true, __ATOMIC_RELAXED))
        pager_start_service(run_sampler);
}
