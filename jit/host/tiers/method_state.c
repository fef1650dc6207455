/*
 * A method's tier state. Other files read `struct tiered`, but only the transitions here change its state.
 *
 * `tier` says which body the method has. BUILT is the code in its object, of which a lazy method has none.
 *
 *                 install            install              install
 *       BUILT ───────────▶ FIRST ───────────▶ PROFILING ───────────▶ OPTIMISED
 *         ▲                  │                    │                      │
 *         └──────────────────┴────── restore ─────┴──────────────────────┘
 *
 * An install may skip tiers. It goes back only from OPTIMISED to PROFILING, when the workload has changed, and that
 * begins a new `generation`. Only lazy methods get FIRST. Each step to PROFILING or OPTIMISED
 * that does not come from the cache takes one turn of this cycle, which `hot_since`, `wanted` and `sent` record:
 *
 *               mark_hot         want_profiling,               mark_sent
 *       idle ────────────▶ hot ── end_measuring ──▶ wanted ───────────────▶ sent
 *        ▲                                                                    │
 *        └──────────────────────── install, end_request ──────────────────────┘
 *
 * Three flags limit the cycle. `is_cold` keeps a measured method from being optimised until it is profiled again.
 * `is_final` stops the cycle for good. `must_be_called` keeps the method from being inlined into others.
 *
 * All transitions run under the tiers' lock, except that generated code may call method_mark_hot() without it.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"

enum { REQUEST_LIMIT = 3 };

void method_enrol(struct tiered_unit *unit, uint32_t link, void *stub) {
    struct tiered *method = &unit->methods[link];
    *method = (struct tiered){.unit = unit, .stub = stub};
    method->is_final = !(flags_of(method) & LINK_IS_OPTIMISABLE);
}

void method_recall_cold(struct tiered *method) {
    method->is_cold = method->tier == TIER_BUILT;
    method->has_warmed_up = !method->is_cold;
}

/* ---- Asking for the next tier ---- */

void method_mark_run(struct tiered *method) {
    method->has_run = true;
}

void method_count_sample(struct tiered *method) {
    method->samples++;
}

void method_mark_hot(struct tiered *method) {
    if (!method->hot_since)
        method->hot_since = process_cpu_time();
    method->unit->is_active = true;
}

void method_restart_window(struct tiered *method) {
    if (method->hot_since)
        method->hot_since = process_cpu_time();
}

void method_count_surprises(struct tiered *method, uint32_t count) {
    method->surprises += count;
}

void method_want_profiling(struct tiered *method) {
    method->unit->is_active = true;
    method->wanted = TIER_PROFILING;
}

void method_end_measuring(struct tiered *method, bool is_cold) {
    method->is_cold = is_cold;
    method->unit->has_cold_news |= is_cold && settings.cache;
    method->wanted = is_cold ? 0 : TIER_OPTIMISED;
}

void method_count_continuation_request(struct tiered *method) {
    method->continuation_requests++;
}

void method_mark_sent(struct tiered *method) {
    method->sent = method->wanted;
    method->wanted = 0;
}

void method_end_request(struct tiered *method, bool was_served) {
    method->sent = 0;
    method->hot_since = 0;
    method->surprises = 0;
    method->is_final |= was_served && ++method->failures == REQUEST_LIMIT;
}

/* ---- Changing the body ---- */

/* A fork may come between any two stores, so an array's count is zero while its pointer changes. */
static void begin_version(struct tiered *method, enum tier tier, struct tiered **inlined, uint32_t inlined_count) {
    pager_release(method->inlined, method->inlined_count * sizeof(struct tiered *));
    method->inlined_count = 0;
    keep_store_order();
    method->inlined = inlined;
    keep_store_order();
    method->inlined_count = inlined_count;
    method->unit->has_superseded |= has_code(method);
    method->version++;
    method->tier = tier;
    method->stale_flag = NULL;
    method->hot_since = 0;
    method->samples = method->continuation_requests = 0;
    method->surprises = 0;
    method->wanted = method->wanted > tier && tier != TIER_BUILT ? method->wanted : 0;
    method->sent = method->sent > tier ? method->sent : 0;
}

void method_install(struct tiered *method, const struct parcel_body *body, struct tiered **inlined,
                    struct method_counts *counts, uint8_t *stale_flag, bool is_from_cache) {
    if (body->generation > method->generation && !is_from_cache)
        pager_count(PAGER_COUNTER(reprofiled_methods), 1);
    begin_version(method, body->tier, inlined, body->inlined_count);
    method->generation = (uint8_t)larger(method->generation, body->generation);
    method->microseconds += is_from_cache ? 0 : body->microseconds;
    method->stale_flag = stale_flag;
    if (!counts)
        return;
    method->is_from_cache = is_from_cache;
    method->is_cold = false;
    method->earlier_calls += method->counts ? method->counts->calls : 0;
    method->earlier_back_edges += method->counts ? method->counts->back_edges : 0;
    method->slot_count = 0;
    keep_store_order();
    method->counts = counts;
    method->site_count = body->site_count;
    keep_store_order();
    method->slot_count = body->slot_count;
}

void method_restore(struct tiered *method) {
    if (method->tier == TIER_BUILT)
        return;
    if (method->stale_flag)
        __atomic_store_n(method->stale_flag, true, __ATOMIC_SEQ_CST);
    pager_restore(pager_method_of(method->stub), method->as_built);
    begin_version(method, TIER_BUILT, NULL, 0);
}

/* ---- Deoptimising ---- */

static void deoptimise_one(struct tiered *method) {
    method_restore(method);
    pager_count(PAGER_COUNTER(undone_methods), 1);
    if (has_code(method))
        method_mark_hot(method);
}

/* Setting the stale flag turns off inlining in the loops of the whole parcel, so its other bodies are redone too. */
static void deoptimise(struct tiered *method) {
    const uint8_t *flag = method->stale_flag;
    deoptimise_one(method);
    FOR_EACH_TIERED (other, method->unit)
        if (flag && other->stale_flag == flag)
            deoptimise_one(other);
}

void method_forbid_inlining(struct tiered *callee) {
    callee->must_be_called = true;
    FOR_EACH_UNIT_OF (unit, callee->unit->module) {
        FOR_EACH_TIERED (caller, unit) {
            deoptimise_continuations(caller, callee);
            for (uint32_t i = 0; i < caller->inlined_count; i++)
                if (caller->inlined[i] == callee)
                    deoptimise(caller);
        }
    }
}

/* The body must not hold inlined callees, which could be replaced later, and has no more use for counters. */
void method_make_final(struct tiered *method) {
    if (method->inlined_count)
        deoptimise(method);
    else if (method->tier == TIER_PROFILING && !is_lazy(method->unit))
        method_restore(method);
    method->is_final = true;
    method->wanted = 0;
}
