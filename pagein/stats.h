/* The pager's counters. One list makes the struct and the JSON. */
#ifndef THAW_PAGEIN_STATS_H
#define THAW_PAGEIN_STATS_H

#include <stdint.h>

#define PAGER_COUNTERS(X)                                                                                              \
    X(methods)        /* movable methods of the modules now loaded or attached */                                      \
    X(page_ins)       /* bodies written to the zone because they were called or prefetched */                          \
    X(evictions)      /* bodies that ran and were freed on proof of inactivity */                                      \
    X(freed_bytes)    /* their size in the zone */                                                                     \
    X(resident_bytes) /* zone in use: bodies with their tables and unwind records, and pinned code */                  \
    X(peak_resident_bytes)                                                                                             \
    X(pinned_bytes)    /* the part of resident_bytes that is pinned or held */                                         \
    X(mapped_bytes)    /* bodies that run from file pages, and are not in resident_bytes */                            \
    X(stored_bytes)    /* records and dictionaries, in memory or in packed files */                                    \
    X(budget_bytes)    /* 0 for none */                                                                                \
    X(excess_bytes)    /* how far above the budget the pager has backed off */                                         \
    X(back_offs)       /* times that it did so to stop thrashing */                                                    \
    X(moves)           /* bodies moved to keep the zone dense */                                                       \
    X(touches)         /* calls that found an armed body still resident */                                             \
    X(collections)     /* attempts to prove bodies inactive */                                                         \
    X(memory_scans)    /* those that scanned all writable memory */                                                    \
    X(retired_modules) /* unloaded, and not yet freed */                                                               \
    X(jit_compiles)                                                                                                    \
    X(jit_nanoseconds)                                                                                                 \
    X(first_tier_methods) /* bodies of each tier that have been installed */                                           \
    X(profiling_methods)                                                                                               \
    X(optimised_methods)                                                                                               \
    X(undone_methods) /* optimised bodies dropped because what they inlined was replaced */                            \
    X(cache_hits)     /* objects, and batches of bodies, that came from the cache */

/* Why a collection had to keep bodies. */
#define KEEP_REASONS(X)                                                                                                \
    X(thread_running, "a thread is running and calls no method")                                                       \
    X(thread_unreadable, "a thread's registers or stack cannot be read")                                               \
    X(thread_cloning, "a thread is in clone or vfork")                                                                 \
    X(thread_foreign, "a thread was not made by glibc")                                                                \
    X(thread_list, "the threads cannot be listed; /proc or a free descriptor is missing")                              \
    X(libraries_changing, "a library is being loaded or unloaded")                                                     \
    X(memory_scan, "the process switches stacks, and its memory cannot be scanned")

enum keep_reason {
    KEEP_NOTHING,
#define X(name, text) KEEP_##name,
    KEEP_REASONS(X)
#undef X
        KEEP_REASON_COUNT
};

struct pager_stats {
#define X(name) uint64_t name;
    PAGER_COUNTERS(X)
#undef X
    uint64_t kept[KEEP_REASON_COUNT]; /* collections, by what stopped them */
    enum keep_reason last_kept;       /* of the latest collection */
    int last_kept_thread;             /* the thread that stopped it, or 0 */
};

#endif
