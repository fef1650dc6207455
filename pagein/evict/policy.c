#include "pagein/evict/policy.h"

#include "pagein/call/cells.h"
#include "pagein/call/method.h"
#include "pagein/sys/descriptors.h"

#include <sys/resource.h>

/*
 * Thrashing is spending too much of the time on paging evicted bodies back in. That time runs up a debt, which wall
 * time pays off at a fraction of its rate. A spell lasts until the debt is zero again. A body that was away for long is
 * charged less: its program is moving between phases, and a slightly larger budget would not have kept it.
 *
 * The user asked for the budget, so the pager holds it through a short burst. It backs off only when one spell has
 * lasted for many rounds. First it bends, and exceeds the budget by 1/BEND; then it yields, and takes whatever the
 * program needs. A round is a budget's worth of bodies paged back in, or ROUND_TIME spent on that if it comes first.
 * Worse thrashing gets fewer rounds. The two steps lie far enough apart for the debt to be paid off if bending was
 * enough.
 *
 * A server sleeps between requests, so thrashing can make each of them ten times as slow and still take little of the
 * wall time. So there is one more spell, which is measured against CPU time and counted in the program's wake-ups. Once
 * a few in a row are delayed, the pager bends further, and for some seconds: a server has periodic work, whose every
 * return would otherwise begin another spell. This spell comes too soon to tell thrashing from a new phase, so it never
 * makes the pager yield.
 */
enum {
    TICKS_PER_BUDGET = 16,
    DEBT_LIMIT = 10 * MILLISECOND,
    LONG_AWAY = 3, /* budgets' worth of page-ins */
    LONG_AWAY_DISCOUNT = 3,
    ROUND_TIME = 30 * MILLISECOND,
    TOUCH_COST = 2 * MICROSECOND, /* too little to time, but each tick brings one for every method in use */
    BEND = 5,                     /* bending adds 1/BEND of the budget */
};

/* A wake-up is delayed if paging takes more than these parts of its CPU time and of the wall time until the next. */
enum { CPU_REPAYMENT = 2, WALL_REPAYMENT = 500, WAKE_UPS_TO_BEND = 6, SERVER_BEND = 4, SERVER_BEND_SECONDS = 10 };

static const struct severity {
    uint8_t repayment; /* a spell lasts while paging takes more than 1/repayment of the time */
    uint8_t rounds_to_bend, rounds_to_yield;
} severities[] = {{5, 32, 44}, {2, 10, 16}};

static struct spell {
    uint64_t debt;
    uint64_t returned_bytes, spent; /* since there was last no debt */
} spells[COUNT_OF(severities)];

struct moment {
    uint64_t wall, cpu, sleeps, disk_blocks;
};

static struct serving {
    int64_t debt;      /* of the latest wake-up */
    uint64_t wake_ups; /* that were delayed, in a row */
    uint64_t bends_until;
    struct moment last; /* of the latest body's return, with the sleeps that proofs have added since */
} serving;

static uint64_t paged_in_bytes, last_tick, next_attempt, page_ins_since_stress;
static unsigned stress_retries;

enum stance { HOLD, BEND_A_LITTLE, YIELD };

static bool bends_for_server(void) {
    return serving.bends_until && (uint64_t)read_clock(CLOCK_MONOTONIC) < serving.bends_until;
}

static enum stance stance(void) {
    enum stance result = bends_for_server() ? BEND_A_LITTLE : HOLD;
    for (size_t i = 0; i < COUNT_OF(spells); i++) {
        const struct spell *spell = &spells[i];
        if (spell->spent < DEBT_LIMIT)
            continue;
        uint64_t rounds = larger(spell->returned_bytes / pager.stats.budget_bytes, spell->spent / ROUND_TIME);
        result = larger(result, (rounds >= severities[i].rounds_to_bend) + (rounds >= severities[i].rounds_to_yield));
    }
    return result;
}

/* The budget, plus what backing off has added to it. */
static size_t limit(void) {
    return pager.stats.budget_bytes + pager.stats.excess_bytes;
}

static size_t low_water_of(size_t bytes) {
    return larger(bytes - bytes / TICKS_PER_BUDGET, 1);
}

size_t policy_low_water(void) {
    return low_water_of(stance() == HOLD ? pager.stats.budget_bytes : limit());
}

void policy_set_budget(size_t bytes) {
    pager.stats.budget_bytes = bytes;
    pager.stats.excess_bytes = next_attempt = 0;
    __builtin_memset(spells, 0, sizeof spells);
    serving = (struct serving){0};
}

/* ---- Ticks ---- */

void policy_arm_all(void) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            method_arm(method);
}

static void tick(void) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space) {
            method->history = (uint8_t)(method->history >> 1 | method->was_called << 7);
            method->was_called = false;
            method_arm(method);
        }
    last_tick = paged_in_bytes;
}

bool policy_on_idle_tick(struct goal *goal) {
    size_t idle_bytes = 0;
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space) {
            method->idle_ticks += method->idle_ticks <= IDLE_TICKS;
            method_arm(method);
            idle_bytes += method->idle_ticks > IDLE_TICKS && is_unreachable(method) ? method->block_size : 0;
        }
    *goal = (struct goal){.target_bytes = SIZE_MAX, .idle_bytes = idle_bytes, .unwanted_bodies = true};
    return idle_bytes || pager.unwanted_bytes || pager.retired;
}

/* ---- Backing off ---- */

/* The CPU time and the sleeps are 0 if a sandbox will not tell. */
static struct moment read_moment(void) {
    struct rusage usage = {0};
    kernel(getrusage, RUSAGE_SELF, &usage);
    return (struct moment){.wall = (uint64_t)read_clock(CLOCK_MONOTONIC),
                           .cpu = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
                                             (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND),
                           .sleeps = (uint64_t)usage.ru_nvcsw,
                           .disk_blocks = (uint64_t)(usage.ru_inblock + usage.ru_oublock)};
}

/* Returns the wall time since it last returned more than 0. If the process never slept meanwhile, only its CPU time
 * counts: the rest was spent waiting for a CPU, and would hide thrashing on a busy machine. */
static uint64_t time_passed(struct moment now) {
    static struct moment last;
    uint64_t passed = now.wall - last.wall;
    if (passed < MILLISECOND)
        return 0;
    if (now.cpu && now.sleeps == last.sleeps)
        passed = smaller(passed, now.cpu - last.cpu);
    last = now;
    return passed;
}

static void settle_debts(struct moment now) {
    uint64_t passed = time_passed(now);
    for (size_t i = 0; i < COUNT_OF(spells); i++) {
        spells[i].debt -= smaller(spells[i].debt, passed / severities[i].repayment);
        if (!spells[i].debt)
            spells[i] = (struct spell){0};
    }
}

static void charge_serving(uint64_t charge, struct moment now) {
    struct moment last = serving.last;
    serving.debt -= (int64_t)larger((now.cpu - last.cpu) / CPU_REPAYMENT, (now.wall - last.wall) / WALL_REPAYMENT);
    if (now.sleeps != last.sleeps) {
        /* A program that waits for the disk is not waiting for a request. */
        serving.wake_ups = serving.debt > 0 ? serving.wake_ups + (now.disk_blocks == last.disk_blocks) : 0;
        serving.debt = 0;
    }
    serving.debt += (int64_t)charge;
    if (serving.wake_ups == WAKE_UPS_TO_BEND) {
        serving.bends_until = now.wall + SERVER_BEND_SECONDS * (uint64_t)SECOND;
        serving.wake_ups = 0;
    }
    serving.last = now;
}

/* Raises the limit if the program is thrashing, and returns whether `size` more bytes then fit. Yielding lasts until
 * the working set fits and so pays off the debt. */
static bool backs_off(size_t size) {
    settle_debts(read_moment());
    enum stance now = stance();
    if (now == HOLD)
        return false;
    size_t budget = pager.stats.budget_bytes, needed = pager.stats.resident_bytes + size - budget;
    size_t bend = budget / (bends_for_server() ? SERVER_BEND : BEND);
    size_t excess = larger(pager.stats.excess_bytes, now == YIELD ? needed : bend);
    pager.stats.back_offs += !pager.stats.excess_bytes;
    pager.stats.excess_bytes = excess;
    return excess >= needed;
}

bool policy_times_page_in(const struct method *method) {
    return pager.stats.budget_bytes && method->evictions && !pager.options.stress;
}

void policy_note_page_in(const struct method *method, int64_t cost) {
    static uint64_t charged_touches;
    static int64_t charged_proof_time;
    cost += private_threads_cpu_time() - charged_proof_time;
    charged_proof_time = private_threads_cpu_time();
    cost += (int64_t)smaller((pager.stats.touches - charged_touches) * TOUCH_COST, DEBT_LIMIT);
    charged_touches = pager.stats.touches;
    paged_in_bytes += method->block_size;
    if (!policy_times_page_in(method))
        return;
    uint64_t away = (uint64_t)((uint32_t)(paged_in_bytes / ZONE_GRANULE) - method->evicted_at) * ZONE_GRANULE;
    uint64_t charge = (uint64_t)(away > LONG_AWAY * limit() ? cost / LONG_AWAY_DISCOUNT : cost);
    struct moment now = read_moment();
    if (away <= LONG_AWAY * limit())
        charge_serving(charge, now);
    settle_debts(now);
    for (struct spell *spell = spells; spell < spells + COUNT_OF(spells); spell++) {
        spell->debt = smaller(spell->debt + charge, DEBT_LIMIT);
        spell->spent += charge;
        spell->returned_bytes += method->block_size;
    }
}

void policy_note_eviction(struct method *method) {
    method->evicted_at = (uint32_t)(paged_in_bytes / ZONE_GRANULE);
}

/* ---- Goals ---- */

static struct goal aim_at_everything(void) {
    policy_arm_all();
    return (struct goal){.unwanted_bodies = true};
}

static struct goal aim_at_budget(size_t size) {
    tick();
    size_t target = low_water_of(limit());
    return (struct goal){
        .for_budget = true, .target_bytes = larger(target - smaller(target, size), 1), .unwanted_bodies = true};
}

static bool stress_is_due(struct goal *goal) {
    if (!pager.options.stress || ++page_ins_since_stress < pager.options.stress)
        return false;
    page_ins_since_stress = 0;
    *goal = aim_at_everything();
    return true;
}

static bool last_proof_succeeded(void) {
    return !pager.stats.last_kept || pager.stats.last_kept == KEEP_in_use;
}

/* Whether the last proof met no obstacle, and only needs more time: for its turn, its child or its confirmation. */
static bool last_proof_was_put_off(void) {
    return pager.stats.last_kept == KEEP_too_little || pager.stats.last_kept == KEEP_proof_under_way ||
           pager.stats.last_kept == KEEP_second_proof || pager.stats.last_kept == KEEP_uninherited_stack;
}

/* Under THAW_STRESS, retries a failed collection at a touch. Otherwise a few failures would leave all the code
 * resident, and with no more page-ins the stress would be over. */
bool policy_before_touch(struct goal *goal) {
    if (last_proof_succeeded() || stress_retries == STRESS_RETRIES || !stress_is_due(goal))
        return false;
    stress_retries += !last_proof_was_put_off();
    return true;
}

bool policy_before_page_in(const struct method *method, size_t size, struct goal *goal) {
    if (stress_is_due(goal))
        return true;
    if (!pager.stats.budget_bytes)
        return false;
    if (pager.stats.resident_bytes + size <= limit() || paged_in_bytes + size < next_attempt) {
        /* Ticks start before the budget is full, so that the first collection can already tell hot from cold. */
        if (paged_in_bytes - last_tick > limit() / TICKS_PER_BUDGET && pager.stats.resident_bytes > limit() / 2 &&
            !pager.stats.evictions)
            tick();
        return false;
    }
    if (method->evictions && backs_off(size))
        return false;
    *goal = aim_at_budget(size);
    return true;
}

bool policy_on_request(enum collect_scope scope, struct goal *goal) {
    if (scope == COLLECT_ALL ||
        (scope == COLLECT_DUE && pager.stats.budget_bytes && pager.stats.resident_bytes > limit())) {
        *goal = scope == COLLECT_ALL ? aim_at_everything() : aim_at_budget(0);
        goal->is_requested = true;
        return true;
    }
    /* Finding unwanted bodies takes a walk of the zones, which a stream of replacements should not pay for each. */
    bool unwanted =
        pager.unwanted_bytes > (scope == COLLECT_DUE ? 0 : smaller(pager.stats.resident_bytes / 16, 256 << 10));
    *goal = (struct goal){.is_requested = scope == COLLECT_DUE, .target_bytes = SIZE_MAX, .unwanted_bodies = unwanted};
    return unwanted || pager.retired;
}

void policy_note_collection(struct goal goal) {
    size_t resident = pager.stats.resident_bytes, budget = pager.stats.budget_bytes;
    if (last_proof_succeeded())
        stress_retries = 0;
    if (!goal.for_budget && goal.target_bytes)
        return;
    if (serving.last.wall) /* a proof sleeps too */
        serving.last.sleeps = read_moment().sleeps;
    /* If what is active or kept fills the budget, trying again at once would only fail again. */
    next_attempt = paged_in_bytes + limit() / (2 * TICKS_PER_BUDGET);
    if (resident < low_water_of(limit()))
        next_attempt = 0;
    size_t needed = resident + resident / (TICKS_PER_BUDGET - 1);
    pager.stats.excess_bytes = smaller(pager.stats.excess_bytes, needed - smaller(needed, budget + ZONE_GRANULE));
}
