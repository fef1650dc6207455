/*
 * Finds the hot methods of precompiled code, which counts nothing. Now and then a thread arms their entries, and a
 * moment later looks at which have been called. That takes no signal and no permission, as sampling the PC would, and
 * costs each running method one trip through the trampoline.
 */
#include "jit/tiers/unit.h"

#include "jit/settings.h"

enum {
    GLANCE = 300 * MICROSECOND,
    SHORTEST_PAUSE = 15 * MILLISECOND,
    LONGEST_PAUSE = 200 * MILLISECOND,
    PAUSE_PER_COST = 100, /* so that probing takes a hundredth of the time at most */
    ARMING_COST = 2 * MICROSECOND,
    SIGHTINGS = 2,
    SIGHTINGS_WHEN_TUNED = 4,
    LONG_RUN = 100 * MILLISECOND,
    FEW_LOOPS = 32,
    BATCH = 64,
};

static bool is_watched(const struct tiered *method) {
    return method->tier == TIER_BUILT && !method->is_final && !method->hot_since && !method->wanted && !method->sent;
}

static bool was_called(const struct tiered *method) {
    const struct entry *entry = (const struct entry *)stub_entry_address(method->stub, (uintptr_t)method->stub);
    return __atomic_load_n(&entry->target, __ATOMIC_RELAXED) != (uintptr_t)method->stub - STUB_CALL_SIZE;
}

/* Returns how many had been called. */
static size_t arm(struct tiered_unit *unit, bool has_started) {
    void *stubs[BATCH];
    size_t count = 0;
    FOR_EACH_TIERED(method, unit) {
        if (!is_watched(method) || !was_called(method))
            continue;
        method->has_run |= has_started;
        stubs[count++ % BATCH] = method->stub;
        if (count % BATCH == 0)
            pager_arm(stubs, BATCH);
    }
    if (count % BATCH)
        pager_arm(stubs, count % BATCH);
    return count;
}

void probe_unit(struct tiered_unit *unit) {
    if (!settings.wait) {
        arm(unit, false);
        return;
    }
    int64_t now = read_clock(CLOCK_MONOTONIC);
    FOR_EACH_TIERED(method, unit)
    if (method->tier == TIER_BUILT)
        note_hot(method, now);
    promote(now);
}

/* A method that is called once and never returns shows in no glance. It can only be one that ran and has a loop. */
static void find_hot_methods(int64_t now, bool has_run_long) {
    size_t loop_count = 0;
    FOR_EACH_UNIT(unit)
    FOR_EACH_TIERED(method, unit)
    loop_count += method->has_run && flags_of(method) & LINK_HAS_LOOP;
    uint32_t suspect = !has_run_long ? 0 : loop_count <= FEW_LOOPS ? LINK_HAS_LOOP : LINK_IS_INTERPRETER;
    FOR_EACH_UNIT(unit) {
        FOR_EACH_TIERED(method, unit) {
            if (is_lazy(unit) || !is_watched(method))
                continue;
            method->sightings += was_called(method);
            if (method->sightings >= (unit->is_tuned ? SIGHTINGS_WHEN_TUNED : SIGHTINGS) ||
                (method->has_run && flags_of(method) & suspect))
                note_hot(method, now);
        }
    }
}

static void pause_for(int64_t nanoseconds) {
    kernel(nanosleep, (&(struct timespec){0, nanoseconds}), 0);
}

static int64_t program_time(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void probe(void) {
    int64_t pause = SHORTEST_PAUSE, start = program_time(), before = start;
    for (; !pager_program_has_ended(); pause_for(pause)) {
        int64_t spent = program_time() - before;
        bool is_busy = spent > pause / 8;
        size_t armed = 0;
        uint64_t mask;
        before += spent;
        tiers_lock(&mask);
        FOR_EACH_UNIT(unit)
        armed += is_busy && !is_lazy(unit) ? arm(unit, true) : 0;
        tiers_unlock(&mask);
        pause_for(GLANCE);
        tiers_lock(&mask);
        int64_t now = read_clock(CLOCK_MONOTONIC);
        if (is_busy)
            find_hot_methods(now, before - start > LONG_RUN);
        promote(now);
        tiers_unlock(&mask);
        /* What a program does at first says most, so the pauses grow as it runs, and while it is idle. */
        uint64_t fitting = larger((uint64_t)(before - start) / 100, armed * ARMING_COST * PAUSE_PER_COST);
        pause = (int64_t)smaller(larger(is_busy ? fitting : 2 * (uint64_t)pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    }
}

/* Without its thread, the program runs as it was built, or as the cache has it. */
void start_probing(void) {
    static bool is_started;
    if (!settings.wait && !__atomic_exchange_n(&is_started, true, __ATOMIC_RELAXED))
        pager_start_service(probe);
}
