/*
 * The code that a traced call passes through. A method is sent to an entry probe, which counts the call and swaps its
 * return address for that of a return probe. Arguments stay where they are, so any calling convention works.
 *
 * A return probe stands for one return address, for good. So unwinders and the pager's scan translate it by looking in
 * a table, and no state has to be right for the program to be: longjmp, exceptions and fibers can only spoil times.
 */
#ifndef THAW_CONTROL_TRACE_PROBES_H
#define THAW_CONTROL_TRACE_PROBES_H

#define ENTRY_PROBE_COUNT 8192
#define ENTRY_PROBE_SIZE 5
#define RETURN_PROBE_BITS 14
#define RETURN_PROBE_SIZE 8 /* as much as its place in the table */

#ifndef __ASSEMBLER__

#include "format/control.h"

enum { RETURN_PROBE_COUNT = 1 << RETURN_PROBE_BITS };
enum { TRACE_THREAD_LIMIT = 4096, TRACE_DEPTH_LIMIT = 256, TRACE_EVENT_LIMIT = 1 << 20 };

extern const uint8_t entry_probes[], return_probes[];
/* The addresses are stored complemented, or the pager's scan of memory would keep every body that a traced call ever
 * returned to. A free probe has 0. */
extern uintptr_t return_addresses[RETURN_PROBE_COUNT];

static inline uintptr_t true_return_address(uintptr_t address) {
    size_t index = (address - (uintptr_t)return_probes) / RETURN_PROBE_SIZE;
    return index < RETURN_PROBE_COUNT ? ~return_addresses[index] : address;
}

/* The target of each entry probe. A thread may be in a probe at any time, so a probe never changes its method. */
extern void *probe_targets[ENTRY_PROBE_COUNT];

struct traced_call {
    uintptr_t *slot; /* of its return address */
    uint64_t start, in_callees;
    uint32_t probe;
};

/* Times are in ticks of the time-stamp counter, and an event's method is its probe. A late thread may write to a record
 * that is being cleared, so nothing in it is trusted as an index. */
struct trace_record {
    uint32_t thread_count;
    uint64_t event_count; /* goes on past the limit */
    struct control_tally tallies[ENTRY_PROBE_COUNT];
    struct traced_thread {
        uint32_t id, depth;
        struct traced_call calls[TRACE_DEPTH_LIMIT];
    } threads[TRACE_THREAD_LIMIT];
    struct control_event events[TRACE_EVENT_LIMIT];
};

extern struct probing {
    struct trace_record *record; /* never unmapped */
    uint32_t session;            /* 0 while nothing is traced */
    bool keeps_events;
} probing;

/* probes.S calls these. `link` points to an address within the probe, and each replaces it with the address to go
 * to. */
void on_entry(uintptr_t *link);
void on_return(uintptr_t *link);

#endif
#endif
