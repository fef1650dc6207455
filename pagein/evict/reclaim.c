#include "pagein/evict/reclaim.h"

#include "pagein/call/linked.h"
#include "pagein/call/method.h"
#include "pagein/evict/policy.h"
#include "pagein/zone/body.h"

static bool is_idle(const struct method *method, uint64_t epoch) {
    return method->proof_epoch <= epoch && !method->holds && is_unreachable(method) && !debugger_holds_bodies();
}

static void evict(struct method *method) {
    if (body_evict(method))
        policy_note_eviction(method);
}

/* Evicts the idle bodies that are unwanted or that the idle timer found; with a target of 0, all idle bodies. */
static void evict_marked(struct goal goal, uint64_t epoch) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            if (is_idle(method, epoch) &&
                (!goal.target_bytes || method->is_unwanted || (goal.idle_bytes && method->idle_ticks > IDLE_TICKS)))
                evict(method);
}

/*
 * Among bodies of equal warmth, those at the highest addresses go first. That keeps the zone dense. And when a loop
 * does not quite fit, the same few bodies come and go, whereas evicting the least recently used would evict each one
 * just before its turn.
 */
static void evict_coldest(size_t target, enum warmth warmest, uint64_t epoch) {
    struct method *method;
    for (enum warmth warmth = COLD; warmth <= warmest; warmth++)
        FOR_EACH_OPEN_SPACE (space)
            FOR_EACH_RESIDENT_METHOD (method, space) {
                if (pager.stats.resident_bytes <= target)
                    return;
                if (policy_warmth(method) == warmth && is_idle(method, epoch))
                    evict(method);
            }
}

/* Moves idle bodies from the top of a sparse zone down into its gaps. `refill` is room that page-ins are about to use
 * anyway, and so does not count as a gap. */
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

/* Moves the retired groups that the proof covers to `pager.idle`, from which the loader frees them. */
static void find_idle_tables(uint64_t epoch) {
    for (heap_ref *link = &pager.retired; *link;) {
        struct table *leader = heap_at(*link);
        if (leader->proof_epoch > epoch) {
            link = &leader->next;
            continue;
        }
        *link = leader->next;
        keep_store_order();
        leader->next = pager.idle;
        keep_store_order();
        pager.idle = heap_ref_of(leader);
        pager.retired_bytes -= leader->garbage_bytes;
        leader->garbage_bytes = 0;
    }
}

static void free_bodies(struct goal goal, uint64_t epoch) {
    uint64_t before = pager.stats.resident_bytes;
    if (!goal.target_bytes || goal.idle_bytes || (goal.unwanted_bodies && pager.unwanted_bytes))
        evict_marked(goal, epoch);
    if (goal.target_bytes)
        evict_coldest(goal.target_bytes, HOT, epoch);
    if (goal.for_budget) /* after backing off, only cold bodies go to get back under the budget */
        evict_coldest(policy_low_water(), COLD, epoch);
    if (pager.stats.resident_bytes == before)
        return;

    size_t limit = goal.for_budget ? pager.stats.budget_bytes + pager.stats.excess_bytes : 0;
    FOR_EACH_OPEN_SPACE (space) {
        compact(space, limit - smaller(limit, pager.stats.resident_bytes), epoch);
        zone_tidy(space);
    }
    if (!pager.options.stress)
        scratch_drop(SCRATCH_COMPRESS, 0);
    if (goal.idle_bytes)
        reclaim_working_memory();
}

void reclaim(struct goal goal) {
    find_idle_tables(pager.proved_epoch);
    free_bodies(goal, pager.proved_epoch);
}

bool reclaim_for_budget(struct goal goal) {
    if (pager.proved_epoch)
        free_bodies(goal, pager.proved_epoch);
    return pager.stats.resident_bytes <= goal.target_bytes;
}

void reclaim_working_memory(void) {
    for (enum scratch_use use = 0; use < SCRATCH_USE_COUNT; use++)
        scratch_drop(use, 0);
    for (struct table *table = heap_at(pager.linked); table; table = heap_at(table->next))
        linked_drop_file_pages(table, false);
}
