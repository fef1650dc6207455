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
    X(pinned_bytes)      /* the part of resident_bytes that is pinned or held */                                       \
    X(mapped_bytes)      /* bodies that run from file pages, and are not in resident_bytes */                          \
    X(stored_bytes)      /* records and dictionaries, in memory or in packed files */                                  \
    X(private_bytes)     /* all that Thaw holds for this process alone: see hosted/private_memory.h */                 \
    X(budget_bytes)      /* 0 for none */                                                                              \
    X(excess_bytes)      /* how far above the budget the pager has backed off */                                       \
    X(back_offs)         /* times that it did so to stop thrashing */                                                  \
    X(moves)             /* bodies moved to keep the zone dense */                                                     \
    X(touches)           /* calls that found an armed body still resident */                                           \
    X(collections)       /* attempts to prove bodies inactive */                                                       \
    X(memory_scans)      /* scans of all memory that they made */                                                      \
    X(forked_scans)      /* those that ran in a child process */                                                       \
    X(interrupts)        /* signals that they sent to running threads */                                               \
    X(proof_nanoseconds) /* CPU time that they took in this process */                                                 \
    X(retired_modules)   /* unloaded, and not yet freed */                                                             \
    X(pending_bytes)     /* garbage that waits for a proof: retired modules, superseded code, code over the budget */  \
    X(jit_compiles)                                                                                                    \
    X(jit_nanoseconds)                                                                                                 \
    X(first_tier_methods) /* bodies of each tier that have been installed */                                           \
    X(profiling_methods)                                                                                               \
    X(optimised_methods)                                                                                               \
    X(continuations)      /* bodies that take over a call in mid-loop */                                               \
    X(reprofiled_methods) /* optimised methods that were profiled again, since their workload had changed */           \
    X(fallback_methods)   /* first-tier bodies that LLVM compiled, since Thaw's own generator declined them */         \
    X(fallback_loads)     /* eager loads at -O0 that LLVM compiled, likewise */                                        \
    X(failed_compiles)    /* requests for a later tier that the helper did not fulfil */                               \
    X(undone_methods)     /* optimised bodies dropped because what they inlined was replaced */                        \
    X(cache_hits)         /* objects, and batches of bodies, that came from the cache */

/* Why a collection had to keep bodies. */
#define KEEP_REASONS(X)                                                                                                \
    X(in_use, "a stack still leads into an unloaded module")                                                           \
    X(too_little, "there is too little garbage to be worth a scan of memory yet")                                      \
    X(proof_under_way, "a proof is still under way")                                                                   \
    X(second_proof, "threads ran during the proof, so a second one has to agree")                                      \
    X(threads_moving, "threads ran during the scan of memory")                                                         \
    X(thread_running, "a thread is running and calls no method")                                                       \
    X(thread_unreadable, "a thread's registers or stack cannot be read")                                               \
    X(thread_cloning, "a thread is in clone or vfork")                                                                 \
    X(thread_foreign, "a task that glibc did not make shares this memory, and cannot be checked")                      \
    X(thread_list, "the threads cannot be listed; this process's own /proc, a descriptor or a thread is missing")      \
    X(return_probe, "a uretprobe hides a return address")                                                              \
    X(memory_scan, "the memory cannot be scanned")                                                                     \
    X(uninherited_stack, "a fiber was seen in memory that a fork does not copy, so more proofs have to agree")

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
