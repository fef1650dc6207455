/*
 * Notices that a workload has changed. Optimised code reports each block that its profile called rare
 * (jit/compile/surprises.h), and a method that keeps doing so is profiled again, in a new generation.
 *
 * That ends. The helper merges a method's profiles, so a block that was common in any of them is no longer rare. Each
 * generation also needs twice the surprises of the one before, and the last reports none.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"

enum {
    /* Surprises that come further apart than this cost less than they take to cure. */
    LONGEST_GAP = 5 * MICROSECOND,
    SURPRISES_UNTIL_STALE = 500000,
    DOUBLING_LIMIT = 6,
};

/* The method's inlined callees have profiles of their own, and the surprises may have been theirs. */
static void profile_again(struct tiered *method) {
    for (uint32_t i = 0; i < method->inlined_count; i++)
        if (can_profile_again(method->inlined[i]))
            method_want_profiling(method->inlined[i]);
    method_want_profiling(method);
}

void note_surprises(struct tiered *method, uint32_t count) {
    static int64_t last_time;
    int64_t now = process_cpu_time();
    bool is_dense = settings.wait || (uint64_t)(now - last_time) < (uint64_t)count * LONGEST_GAP;
    last_time = now;
    if (!is_dense || !can_profile_again(method))
        return;
    method_count_surprises(method, count);
    if (method->surprises >= (uint32_t)SURPRISES_UNTIL_STALE << smaller(method->generation, DOUBLING_LIMIT))
        profile_again(method);
}

/* What a superseded body reports says nothing of its successor. */
void sample_surprise(uintptr_t return_address, uint32_t count) {
    uint64_t mask;
    uintptr_t start;
    struct method *body = pager_method_at(return_address, &start);
    if (!body || !tiers_try_lock(&mask))
        return;
    struct method_info info;
    pager_describe_method(body, &info);
    struct tiered *method = info.stub && pager_method_of(info.stub) == body ? tiered_at(info.stub) : NULL;
    if (method)
        note_surprises(method, count);
    if (is_step_due())
        promote();
    tiers_unlock(&mask);
}
