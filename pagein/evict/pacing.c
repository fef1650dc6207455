/*
 * Paces proofs by two measures, for collect.c and proof.c. Credit is time that proofs may take: it accrues as a share
 * of wall time, and each proof spends its cost. Fresh garbage is garbage that no proof has covered yet: as it nears the
 * bound, a proof runs even without credit, and with stronger means. docs/internals/proof.md has the table.
 */
#include "pagein/evict/pacing.h"

#include "pagein/sys/descriptors.h"
#include "pagein/sys/proc.h"

enum {
    /* Garbage stays under this, or under one part in RESIDENT_SHARE of resident memory if that is more. */
    LEAST_BOUND = 4 << 20,
    RESIDENT_SHARE = 50,
    /* Proofs that are not urgent may take 1/TIME_SHARE of the time, and CREDIT_LIMIT at a stretch. */
    TIME_SHARE = 200,
    CREDIT_LIMIT = 100 * MILLISECOND,
    /* THAW_STRESS may take this many fifths of the time, and this much at a stretch. */
    STRESS_FIFTHS = 3,
    STRESS_CREDIT_LIMIT = 200 * MILLISECOND,
    /* The child's scan and the parent's copy-on-write faults cost about this many times what the fork does. */
    FORK_COST_FACTOR = 40,
    MEASUREMENT_LIFE = 250 * MILLISECOND,
};

static int64_t credit = CREDIT_LIMIT, stress_credit = STRESS_CREDIT_LIMIT, credited_at, measured_at;
static struct memory_use memory;
static size_t scanned_bytes;  /* by the last scan, which shows the shared and huge pages that `memory` does not */
static size_t examined_bytes; /* garbage that a proof has covered and could not free */
static size_t retry_bytes;    /* after a failure, how much garbage makes a proof urgent again */
static size_t begun_bytes[2]; /* the garbage when this proof began, and when the last unconfirmed one did */

size_t pacing_garbage_bytes(void) {
    size_t limit = pager.stats.budget_bytes + pager.stats.excess_bytes;
    size_t over_budget =
        pager.stats.budget_bytes ? pager.stats.resident_bytes - smaller(pager.stats.resident_bytes, limit) : 0;
    return pager.retired_bytes + larger(pager.unwanted_bytes, over_budget);
}

size_t pacing_scan_size(void) {
    return pager.options.stacks == STACKS_THREADS ? 0 : larger(memory.anonymous, scanned_bytes);
}

static size_t garbage_bound(void) {
    return larger(LEAST_BOUND, memory.resident / RESIDENT_SHARE);
}

void pacing_measure_memory(void *unused) {
    (void)unused;
    size_t before = memory.resident;
    measured_at = read_clock(CLOCK_MONOTONIC);
    if (proc_memory_use(&memory) && memory.resident < before / 2)
        scanned_bytes = 0;
}

static int64_t capped(int64_t value, int64_t limit) {
    return value < limit ? value : limit;
}

static void earn_credit(int64_t now) {
    int64_t shares = (now - credited_at) / TIME_SHARE;
    credit = capped(credit + shares, CREDIT_LIMIT);
    stress_credit = capped(stress_credit + shares * (TIME_SHARE / 5 * STRESS_FIFTHS), STRESS_CREDIT_LIMIT);
    credited_at += shares * TIME_SHARE;
}

bool pacing_choose_means(struct goal goal, bool may_wait, struct means *out) {
    int64_t now = read_clock(CLOCK_MONOTONIC);
    size_t garbage = pacing_garbage_bytes();
    examined_bytes = smaller(examined_bytes, garbage);
    size_t fresh = garbage - examined_bytes;
    /* A budget is enforced whatever that costs, while the memory is small. The policy backs off if it must. */
    earn_credit(now);
    bool is_affordable = credit > 0, is_stressing = !goal.target_bytes && stress_credit > 0;
    bool is_demanded = goal.for_budget || is_stressing;
    if (!goal.is_requested && !is_demanded && !is_affordable && fresh < LEAST_BOUND / 4)
        return false;
    /* A requested proof always runs and measures memory itself. Any other decision may need a fresh figure. */
    if (!goal.is_requested && now - measured_at > MEASUREMENT_LIFE &&
        (pacing_scan_size() > QUICK_SCAN_SIZE || fresh >= LEAST_BOUND / 4))
        with_private_descriptors(pacing_measure_memory, NULL);
    /* A proof is urgent at a quarter of the bound, since a module with destructors needs two proofs, and more garbage
     * comes while they run. */
    size_t bound = garbage_bound();
    bool has_built_up =
        is_affordable ? fresh >= bound / 4 || garbage >= bound / 2 : fresh >= bound / 4 && garbage >= retry_bytes;
    if (goal.is_requested || (has_built_up && fresh >= bound / 4 * 3)) {
        *out = EVERY_MEANS;
        return true;
    }
    if (pacing_scan_size() > QUICK_SCAN_SIZE) {
        *out = (struct means){.may_interrupt = has_built_up, .may_fork = true, .may_be_large = true};
        return has_built_up || (is_affordable && may_wait && garbage + goal.idle_bytes >= bound / 16);
    }
    *out = (struct means){.may_wait = may_wait,
                          .may_interrupt = has_built_up,
                          .may_fork = has_built_up || (may_wait && (is_affordable || is_stressing)),
                          .may_be_large = has_built_up};
    return has_built_up || is_demanded || is_affordable;
}

void pacing_note_beginning(void) {
    begun_bytes[0] = pacing_garbage_bytes();
}

void pacing_note_scan(size_t bytes_read) {
    scanned_bytes = bytes_read;
}

void pacing_note_cost(int64_t nanoseconds, bool has_forked) {
    credit -= nanoseconds * (has_forked ? FORK_COST_FACTOR : 1);
    stress_credit -= nanoseconds;
    /* A burst of demanded proofs must not hold up the others for long. */
    credit = credit > -10 * (int64_t)CREDIT_LIMIT ? credit : -10 * (int64_t)CREDIT_LIMIT;
}

void pacing_note_success(bool is_exact) {
    examined_bytes = begun_bytes[is_exact ? 0 : 1];
    begun_bytes[1] = begun_bytes[0];
    retry_bytes = 0;
}

void pacing_note_freed(size_t bytes) {
    examined_bytes -= smaller(examined_bytes, bytes);
    begun_bytes[1] -= smaller(begun_bytes[1], bytes);
}

void pacing_note_failure(void) {
    retry_bytes = pacing_garbage_bytes() + garbage_bound() / 16;
}
