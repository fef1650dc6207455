/*
 * Moves calls that stay in superseded code on to the method's tier (jit/compile/gates.h). Such a call keeps polling.
 * Its polls watch which loops turn, send for a continuation from the outermost, and open that gate. Only a poll touches
 * the counts of a superseded body, since the frame that polls keeps them alive. Runs under the tiers' lock.
 *
 * Only superseded bodies have open gates. So new calls never pay for two frames, and tail calls stay bounded.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"
#include "pagein/continuation.h"

/* A loop is watched for a time that grows with the cost of compiling it, so that one that soon ends costs nothing. */
enum { SHORTEST_WATCH = 20 * MILLISECOND, WATCH_PER_SLOT = 50 * MICROSECOND };
enum { TURNS_OF_A_LOOP = 2, REQUEST_LIMIT = 8 /* for each body of a method */ };

struct continuation {
    struct continuation *next;
    struct method *state; /* the pager's */
    struct tiered **inlined;
    uint8_t *stale_flag;
    uint32_t inlined_count, gate;
    uint8_t rank;
    bool is_stale; /* it has inlined a method that must now be called */
};

static struct gate_state *gates_of(struct method_counts *counts) {
    return (struct gate_state *)((uint8_t *)counts + gate_state_offset(counts->slot_count, 0));
}

static void open_gates(const struct tiered *method, struct method_counts *counts, uint8_t rank) {
    for (const struct continuation *continuation = method->continuations; continuation;
         continuation = continuation->next) {
        if (continuation->rank != rank || continuation->is_stale || continuation->gate >= counts->gate_count)
            continue;
        struct method_info info;
        pager_describe_method(continuation->state, &info);
        /* The code reads it with a plain load, which x86-64 orders before the call. */
        __atomic_store_n(&gates_of(counts)[continuation->gate].continuation, info.code, __ATOMIC_RELEASE);
    }
}

static void begin_watch(struct method_counts *counts, int64_t now) {
    for (uint32_t i = 0; i < counts->gate_count; i++)
        gates_of(counts)[i].turns = 0;
    counts->watched_since = now;
}

/* Returns the first closed gate whose loop has turned, or `gate_count`. Outer loops come first, and a continuation
 * from an outer loop keeps the loops inside it in the form that the optimiser knows best. */
static uint32_t choose_gate(struct method_counts *counts) {
    const struct gate_state *gates = gates_of(counts);
    uint32_t gate = 0;
    while (gate < counts->gate_count && (gates[gate].turns < TURNS_OF_A_LOOP || gates[gate].continuation))
        gate++;
    return gate;
}

void move_call_on(struct method_counts *counts) {
    struct tiered *method = counts->owner;
    enum tier tier = tier_for_continuations(method);
    uint8_t rank = body_rank(method->generation, tier);
    if (!counts->gate_count || counts->rank >= rank || tier < TIER_PROFILING || method->is_final)
        return;
    open_gates(method, counts, rank);
    if (method->continuation_requests == REQUEST_LIMIT)
        return;
    /* This call may do most of the method's work, so a profile must wait for it. */
    if (tier == TIER_PROFILING)
        method_restart_window(method);
    if (is_awaiting_continuation())
        return;
    int64_t now = process_cpu_time();
    if (!settings.wait && !counts->watched_since)
        begin_watch(counts, now);
    /* The difference is unsigned, as a fork resets the clock. */
    uint64_t watch = settings.wait ? 0 : SHORTEST_WATCH + (uint64_t)method->slot_count * WATCH_PER_SLOT;
    if ((uint64_t)(now - counts->watched_since) < watch)
        return;
    uint32_t gate = choose_gate(counts);
    begin_watch(counts, 0);
    if (gate < counts->gate_count || tier == TIER_PROFILING)
        method_count_continuation_request(method);
    if (gate == counts->gate_count)
        return;
    send_for_continuation(method, gate, settings.wait);
    open_gates(method, counts, rank);
}

bool add_continuation(struct tiered *method, const struct parcel_body *body, const struct body_view *view,
                      struct tiered **inlined, uint8_t *stale_flag) {
    struct continuation *continuation = pager_allocate(sizeof *continuation, _Alignof(struct continuation));
    struct method *target = pager_method_of(method->stub), *state;
    if (!continuation || !target || pager_add_continuation(target, view, &state)) {
        pager_release(continuation, sizeof *continuation);
        return false;
    }
    *continuation = (struct continuation){method->continuations,
                                          state,
                                          inlined,
                                          stale_flag,
                                          body->inlined_count,
                                          body->entry_gate - 1U,
                                          body_rank(body->generation, body->tier),
                                          false};
    keep_store_order();
    method->continuations = continuation;
    method->unit->has_superseded = true; /* so that a sweep drops it, if the call has ended meanwhile */
    pager_count(PAGER_COUNTER(continuations), 1);
    return true;
}

/* A gate that is open stays so. With its flag set, the continuation is as right as any call that is under way. */
void deoptimise_continuations(struct tiered *method, const struct tiered *callee) {
    for (struct continuation *continuation = method->continuations; continuation; continuation = continuation->next) {
        for (uint32_t i = 0; i < continuation->inlined_count; i++)
            continuation->is_stale |= continuation->inlined[i] == callee;
        if (continuation->is_stale && continuation->stale_flag)
            __atomic_store_n(continuation->stale_flag, true, __ATOMIC_SEQ_CST);
    }
}

void drop_continuations(struct tiered *method, bool frees_code) {
    for (struct continuation *continuation; (continuation = method->continuations);) {
        method->continuations = continuation->next;
        keep_store_order();
        if (frees_code)
            pager_drop_continuation(continuation->state);
        pager_release(continuation->inlined, continuation->inlined_count * sizeof(struct tiered *));
        pager_release(continuation, sizeof *continuation);
    }
}
