#include "pagein/reclaim.h"

#include "pagein/body.h"
#include "pagein/linked.h"
#include "pagein/method.h"
#include "pagein/policy.h"

static bool is_idle(const struct method *method, uint64_t epoch) {
    return method->proof_epoch <= epoch && !method->holds && is_unreachable(method);
}

static void evict(struct method *method) {
    if (body_evict(method))
        policy_note_eviction(method);
}

static void evict_marked(struct goal goal, uint64_t epoch) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            if (is_idle(method, epoch) &&
                (!goal.target_bytes || method->is_unwanted || (goal.idle_bodies && method->idle_ticks > IDLE_TICKS)))
                evict(method);
}

/* A histogram of histories finds the coldest without sorting. Among equals the highest go first, for density. */
static void evict_coldest(size_t target, unsigned warmest, uint64_t epoch) {
    if (pager.stats.resident_bytes <= target)
        return;
    uint32_t granules[UINT8_MAX + 1] = {0};
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            if (is_idle(method, epoch))
                granules[method->history] += method->block_size / ZONE_GRANULE;

    int64_t wanted = (int64_t)(pager.stats.resident_bytes - target);
    unsigned threshold = 0;
    for (; threshold < warmest && (int64_t)granules[threshold] * ZONE_GRANULE < wanted; threshold++)
        wanted -= (int64_t)granules[threshold] * ZONE_GRANULE;

    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space) {
            if (!is_idle(method, epoch) || method->history > threshold || (method->history == threshold && wanted <= 0))
                continue;
            if (method->history == threshold)
                wanted -= method->block_size;
            evict(method);
        }
}

/* `refill` is room that page-ins are about to use anyway. */
static void compact(struct space *space, size_t refill, uint64_t epoch) {
    size_t dense = space->used_bytes + refill;
    if (zone_top(space) - space->zone.span.start <= dense + dense / 16 + PAGE)
        return;
    struct method *method;
    FOR_EACH_RESIDENT_METHOD (method, space) {
        if (method->block + method->block_size <= dense)
            break;
        if (is_idle(method, epoch))
            body_move_down(method);
    }
}

static void find_idle_modules(uint64_t epoch) {
    static uint64_t last_epoch;
    for (heap_ref *link = &pager.retired; epoch > last_epoch && *link;) {
        struct module *leader = heap_at(*link);
        if (leader->proof_epoch > epoch) {
            link = &leader->next;
            continue;
        }
        *link = leader->next;
        keep_store_order();
        leader->next = pager.idle;
        keep_store_order();
        pager.idle = heap_ref_of(leader);
    }
    last_epoch = epoch;
}

void reclaim(struct goal goal, uint64_t epoch) {
    find_idle_modules(epoch);
    uint64_t before = pager.stats.resident_bytes;
    if (!goal.target_bytes || goal.idle_bodies || (goal.unwanted_bodies && pager.unwanted_bytes))
        evict_marked(goal, epoch);
    if (goal.target_bytes)
        evict_coldest(goal.target_bytes, UINT8_MAX, epoch);
    if (goal.for_budget) /* after backing off, the way down is through what has gone cold */
        evict_coldest(policy_low_water(), COLD_HISTORY, epoch);
    if (pager.stats.resident_bytes == before)
        return;

    size_t limit = goal.for_budget ? pager.stats.budget_bytes + pager.stats.excess_bytes : 0;
    FOR_EACH_OPEN_SPACE (space) {
        compact(space, limit - smaller(limit, pager.stats.resident_bytes), epoch);
        zone_tidy(space);
    }
    if (!pager.options.stress)
        scratch_drop(SCRATCH_COMPRESS, 0);
    if (goal.idle_bodies)
        reclaim_working_memory();
}

void reclaim_working_memory(void) {
    for (enum scratch_use use = 0; use < SCRATCH_USE_COUNT; use++)
        scratch_drop(use, 0);
    for (struct module *module = heap_at(pager.linked); module; module = heap_at(module->next))
        linked_drop_file_pages(module, false);
}
