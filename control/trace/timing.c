/* Counts and times traced calls, for probes.S. It runs wherever a call can, so it takes no lock and calls nothing. */
#include "control/trace/probes.h"
#include "pagein/sys/kernel.h"

enum { CALL_SIZE = 5, SEARCH_LIMIT = 64 };

uintptr_t return_addresses[RETURN_PROBE_COUNT];
void *probe_targets[ENTRY_PROBE_COUNT];
struct probing probing;

static _Thread_local struct {
    uint32_t session;
    uint16_t thread;       /* in the record */
    volatile bool is_busy; /* a signal handler that interrupts a probe is only counted */
} self __attribute__((tls_model("initial-exec")));

#define ADD(counter, amount) __atomic_fetch_add(&(counter), (amount), __ATOMIC_RELAXED)

/* Returns the return probe for this address, or 0 if all probes are in use. */
static uintptr_t probe_for(uintptr_t return_address) {
    size_t first = return_address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RETURN_PROBE_BITS);
    for (size_t step = 0; step < SEARCH_LIMIT; step++) {
        size_t index = (first + step) % RETURN_PROBE_COUNT;
        uintptr_t found = __atomic_load_n(&return_addresses[index], __ATOMIC_RELAXED);
        if ((!found && __atomic_compare_exchange_n(&return_addresses[index], &found, ~return_address, false,
                                                   __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) ||
            found == ~return_address)
            return (uintptr_t)return_probes + index * RETURN_PROBE_SIZE;
    }
    return 0;
}

/* Returns this thread's record, or NULL if the call cannot be timed now. The caller clears `is_busy`. */
static struct traced_thread *take_thread(uint32_t session) {
    if (self.session == session && (self.is_busy || self.thread == TRACE_THREAD_LIMIT))
        return NULL;
    self.is_busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (self.session != session) {
        self.session = session;
        self.thread = (uint16_t)smaller(ADD(probing.record->thread_count, 1), TRACE_THREAD_LIMIT);
        if (self.thread == TRACE_THREAD_LIMIT)
            return NULL;
        probing.record->threads[self.thread].id = (uint32_t)kernel(gettid, 0);
        probing.record->threads[self.thread].depth = 0;
    }
    return &probing.record->threads[self.thread];
}

static void release_thread(void) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    self.is_busy = false;
}

static void time_call(struct traced_thread *thread, uint32_t depth, uint64_t now) {
    const struct traced_call *call = &thread->calls[depth];
    struct control_tally *tally = &probing.record->tallies[call->probe % ENTRY_PROBE_COUNT];
    uint64_t duration = now - smaller(call->start, now);
    uint32_t outer = depth;
    while (outer && thread->calls[outer - 1].probe != call->probe)
        outer--;
    ADD(tally->timed_calls, 1);
    ADD(tally->total, outer ? 0 : duration);
    ADD(tally->self, duration - smaller(call->in_callees, duration));
    for (uint64_t longest = tally->longest; duration > longest;)
        if (__atomic_compare_exchange_n(&tally->longest, &longest, duration, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            break;
    if (depth)
        thread->calls[depth - 1].in_callees += duration;
    uint64_t event = probing.keeps_events ? ADD(probing.record->event_count, 1) : TRACE_EVENT_LIMIT;
    if (event < TRACE_EVENT_LIMIT)
        probing.record->events[event] = (struct control_event){call->probe, thread->id, call->start, duration};
}

/* Forgets the calls that were jumped or thrown out of, and ends the one whose return address is at `slot`. */
static uint32_t end_calls(struct traced_thread *thread, const uintptr_t *slot, bool has_returned) {
    uint32_t depth = (uint32_t)smaller(thread->depth, TRACE_DEPTH_LIMIT);
    for (; depth && thread->calls[depth - 1].slot <= slot; depth--)
        if (has_returned && thread->calls[depth - 1].slot == slot)
            time_call(thread, depth - 1, __builtin_ia32_rdtsc());
    return thread->depth = depth;
}

void on_entry(uintptr_t *link) {
    uint32_t probe = (uint32_t)((*link - CALL_SIZE - (uintptr_t)entry_probes) / ENTRY_PROBE_SIZE);
    *link = (uintptr_t)__atomic_load_n(&probe_targets[probe], __ATOMIC_ACQUIRE);
    /* Acquire: pairs with the release in trace.c, and finds the record there. */
    uint32_t session = __atomic_load_n(&probing.session, __ATOMIC_ACQUIRE);
    if (!session)
        return;
    ADD(probing.record->tallies[probe].calls, 1);
    struct traced_thread *thread = take_thread(session);
    if (!thread)
        return;
    /* A tail call ends its caller and inherits its probe, so a chain of them takes no room. */
    uintptr_t *slot = link + 1;
    bool is_tail_call = true_return_address(*slot) != *slot;
    uint32_t depth = end_calls(thread, slot, is_tail_call);
    uintptr_t detour = depth == TRACE_DEPTH_LIMIT ? 0 : is_tail_call ? *slot : probe_for(*slot);
    if (detour) {
        *slot = detour;
        thread->calls[depth] = (struct traced_call){slot, __builtin_ia32_rdtsc(), 0, probe};
        thread->depth = depth + 1;
    }
    release_thread();
}

void on_return(uintptr_t *link) {
    *link = true_return_address(*link);
    uint32_t session = __atomic_load_n(&probing.session, __ATOMIC_ACQUIRE);
    struct traced_thread *thread = session ? take_thread(session) : NULL;
    if (!thread)
        return;
    end_calls(thread, link, true);
    release_thread();
}
