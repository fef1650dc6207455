#include "pagein/stacks.h"

#include "pagein/heap.h"
#include "pagein/proc.h"
#include "pagein/scan.h"
#include "pagein/signs.h"

#include <thaw/thaw.h>

enum { SIGNAL_STACK_HOPS = 8, FIBER_BUCKETS_LOG2 = 12 };

extern void *__libc_stack_end;

static uintptr_t first_robust_list;

struct fiber {
    struct span stack;
    heap_ref next;
};

static heap_ref *fiber_buckets;
static size_t fiber_count;

/* ---- Registered fibers ---- */

int stacks_register(uintptr_t base, size_t size) {
    if (!fiber_buckets && !(fiber_buckets = heap_allocate(sizeof *fiber_buckets << FIBER_BUCKETS_LOG2)))
        return THAW_ENOMEM;
    heap_ref *link = &fiber_buckets[base * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FIBER_BUCKETS_LOG2)];
    struct fiber *fiber;
    while ((fiber = heap_at(*link)) && fiber->stack.start != base)
        link = &fiber->next;
    if (base + size < base || (!size && !fiber))
        return THAW_EINVAL;
    if (!size) {
        *link = fiber->next;
        keep_store_order();
        fiber_count--;
        heap_release(fiber, sizeof *fiber);
        return 0;
    }
    if (!fiber && !(fiber = heap_allocate(sizeof *fiber)))
        return THAW_ENOMEM;
    fiber->stack = (struct span){base, base + size};
    fiber_count += !*link;
    keep_store_order();
    *link = heap_ref_of(fiber);
    return 0;
}

bool stacks_are_registered(void) {
    return fiber_count;
}

/* Whether `test` holds for any registered stack. */
static bool any_fiber(bool (*test)(struct span stack, uintptr_t argument), uintptr_t argument) {
    for (size_t i = 0; fiber_count && i < 1 << FIBER_BUCKETS_LOG2; i++)
        for (const struct fiber *fiber = heap_at(fiber_buckets[i]); fiber; fiber = heap_at(fiber->next))
            if (test(fiber->stack, argument))
                return true;
    return false;
}

static bool fails_to_scan(struct span stack, uintptr_t unused) {
    (void)unused;
    return !scan_touched_pages(stack);
}

bool stacks_scan_registered(void) {
    return !any_fiber(fails_to_scan, 0);
}

/* ---- Threads ---- */

void stacks_note_first_thread(void) {
    if (kernel(gettid, 0) == kernel(getpid, 0))
        first_robust_list = proc_thread_robust_list(0);
}

struct search {
    uintptr_t address;
    struct span run;
};

static bool extend_run(const struct mapping *mapping, void *context) {
    struct search *search = context;
    bool continues = mapping->is_writable && mapping->span.start == search->run.end;
    if (!continues && search->run.end > search->address)
        return false;
    search->run = !mapping->is_writable ? (struct span){0}
                  : continues           ? (struct span){search->run.start, mapping->span.end}
                                        : mapping->span;
    return true;
}

/* The adjoining writable mappings around an address: mlock() of a local variable splits a stack in three. */
static bool find_writable_run(uintptr_t address, struct span *out) {
    struct search search = {.address = address};
    if (!proc_each_mapping(extend_run, &search) || !span_holds(search.run, address))
        return false;
    *out = search.run;
    return true;
}

/* glibc keeps a thread's control block at the top of its stack. The first thread's lies elsewhere; and in a fork
 * child, the thread whose id is the process's need not be that one. */
static bool find_home(struct home *home, int tid, uintptr_t robust_list) {
    bool is_first = first_robust_list ? robust_list == first_robust_list : tid == kernel(getpid, 0);
    uintptr_t top = is_first ? (uintptr_t)__libc_stack_end : robust_list;
    struct span run;
    if (!find_writable_run(top, &run))
        return false;
    *home = (struct home){robust_list, {run.start, top}};
    return true;
}

static bool may_have_grown(const struct home *home) {
    uint8_t resident;
    return home->span.end == (uintptr_t)__libc_stack_end &&
           kernel(mincore, home->span.start - PAGE, PAGE, &resident) != -ENOMEM;
}

/* Scans from an `sp` that is not on the thread's own stack. */
static bool scan_away_from_home(struct scan *scan, uintptr_t sp) {
    if (any_fiber(span_holds, sp))
        return true;
    scan_signal_stack(scan, sp);
    if (scan->interrupted_sp)
        return true;
    signs_note_switching();
    struct span run;
    return stacks_can_be_anywhere() || (find_writable_run(sp, &run) && scan_touched_pages((struct span){sp, run.end}));
}

bool stacks_scan_thread(struct home *home, int tid, uintptr_t robust_list, uintptr_t sp, bool is_frozen) {
    bool is_fresh = home->robust_list != robust_list || !span_holds(home->span, sp);
    if (is_fresh && !find_home(home, tid, robust_list))
        return false;
    /* Scanning from sp upwards keeps the least. It is not enough once the thread has left the place where its frames
     * are, and an alternate stack may even be carved from above them. */
    bool needs_whole_home = frames_can_be_below_sp();
    for (int hop = 0;; hop++) {
        struct scan scan = {0};
        bool is_home = span_holds(home->span, sp);
        if (hop == SIGNAL_STACK_HOPS || !(is_home ? scan_span(&scan, (struct span){sp, home->span.end}, is_frozen)
                                                  : scan_away_from_home(&scan, sp))) {
            *home = (struct home){0}; /* its mapping may have been cut since */
            return false;
        }
        sp = scan.interrupted_sp;
        needs_whole_home |= !is_home || sp;
        if (needs_whole_home && !is_fresh && may_have_grown(home) && !find_home(home, tid, robust_list))
            return false;
        if (!sp || span_holds(home->span, sp))
            break;
    }
    return !needs_whole_home || scan_touched_pages(home->span);
}
