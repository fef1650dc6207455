/*
 * What the pager knows of methods and tables. All of it is guarded by the lock of lock.h.
 *
 *   evicted ──call──▶ resident ──tick──▶ armed ──proof──▶ evicted
 *                         ▲────call────────┘
 *
 * A body is *unreachable* while its method is armed or redirected: no new activation can begin without the lock.
 * Time is counted in epochs, one for each proof. An unreachable body is idle once the proof of its `proof_epoch` or a
 * later one has succeeded; becoming unreachable, and being seen by a scan, both set that to the next epoch.
 */
#ifndef THAW_PAGEIN_STATE_H
#define THAW_PAGEIN_STATE_H

#include "pagein/call/debugger.h"
#include "pagein/zone/space.h"

enum record_kind {
    RECORD_NONE,     /* pinned code, or a method that is only declared */
    RECORD_MAPPED,   /* `place` is in the linked module's store */
    RECORD_PACKED,   /* likewise */
    RECORD_RESIDENT, /* `place` is in the heap, and describes the body in the zone, which is the only copy */
    RECORD_STASHED,  /* `place` is in the heap, and holds a packed record */
    RECORD_BORROWED, /* `place` is the method whose record this one shares */
};

/* One word, so that it changes with one store. */
struct record_ref {
    _Alignas(8) uint32_t place;
    uint32_t size : 29, kind : 3;
};

struct method {
    uintptr_t stub; /* 0 for pinned code */
    uint64_t proof_epoch;
    struct record_ref record;
    void *tag;
    heap_ref table, next;
    heap_ref cells;    /* those that follow its entry */
    heap_ref redirect; /* its own entry as a cell, while it is redirected */
    uint32_t index;
    uint32_t block, block_size; /* its body in the zone; an offset, so that no scan takes it for an activation */
    uint32_t code_size;
    uint32_t page_ins, evictions;
    uint32_t evicted_at; /* on the policy's clock */
    uint16_t holds;
    uint8_t history;        /* a bit for each recent tick, the latest highest: whether it was called before that tick */
    uint8_t idle_ticks : 4; /* of the idle timer, since it was called */
    bool was_called : 1;    /* since the last tick */
    bool body_ran : 1;      /* since it came into the zone */
    bool ever_ran : 1;
    bool is_unwanted : 1; /* its body goes as soon as it is idle */
};
_Static_assert(sizeof(struct method) == 80, "a method's cost in memory");

/* See relro.h. */
enum relro { RELRO_NONE, RELRO_IN_FORCE, RELRO_LIFTED };

struct table {
    struct space *space; /* a linked module opens it when it first needs it */
    struct entry *entries;
    uint32_t method_count;
    heap_ref methods; /* those that have a state: all of a loaded table's, and those of a linked one that were used */
    heap_ref next;    /* in one of the pager's lists */
    heap_ref leader;  /* of the group with which it is retired, or 0 */
    bool is_settled, is_shown;    /* see debugger.h */
    uint8_t relro;                /* an enum relro */
    uint32_t birth_epoch;         /* of a loaded table */
    struct linked_header *header; /* NULL in a loaded table */
    union {
        struct {
            const struct table_hooks *hooks;
            void *user;
            uint64_t proof_epoch; /* of the whole group, in its leader */
            struct {
                uint32_t offset, size;
            } parts[PART_COUNT];
            heap_ref dictionary;
            uint32_t dictionary_size;
            heap_ref next_in_group;
            uint32_t garbage_bytes; /* of the whole group, in its leader: about what freeing it will give back */
        };
        struct {
            uint64_t touched_windows; /* of file pages, since they were last given back */
            uint32_t window_count, read_count;
            size_t stored_bytes, mapped_bytes;
        };
    };
};

/* What a collection is to free, beyond retired modules. */
struct goal {
    bool is_requested; /* by the host, so that every means may be used */
    bool for_budget;
    size_t target_bytes; /* the coldest bodies go until no more than this is resident; SIZE_MAX for none */
    size_t idle_bytes;   /* of the bodies that the idle timer has found, which go if it is not 0 */
    bool unwanted_bodies;
};

/* What a proof may do to the program. */
struct means {
    bool may_wait;      /* for running threads, in a roll call */
    bool may_interrupt; /* see interrupt.h */
    bool may_fork;      /* see forked_scan.h */
    bool may_be_large;  /* it is worth a scan of memory that is not quick */
    bool is_thorough;   /* the caller waits for the end, and stale words are told from live ones */
};

#define EVERY_MEANS ((struct means){true, true, true, true, true})

/* The collection whose proof is under way, and its wait for running threads. */
struct roll_call {
    struct goal goal;
    struct means means;
    int64_t started, deadline; /* a deadline of 0 means that nobody waits for it */
};

enum stacks_option { STACKS_MEMORY, STACKS_THREADS };
enum debug_option { DEBUG_BY_LIMIT, DEBUG_NEVER, DEBUG_ALWAYS };

extern struct pager {
    uint64_t epoch, proved_epoch;
    uint32_t fork_generation;
    struct pager_stats stats;
    struct roll_call roll_call;
    heap_ref linked, detached;             /* linked modules, before and after their last destructor */
    heap_ref retired, idle;                /* leaders of groups, before and after their proof */
    __typeof__(record_compress) *compress; /* for the new bodies of linked modules, which have no hooks */
    bool has_had_modules, has_shown_modules;
    size_t unwanted_bytes, retired_bytes;
    struct {
        uint64_t stress, idle_nanoseconds;
        enum stacks_option stacks;
        enum debug_option debug;
        bool profile;
        uint8_t block_padding; /* for debug/perf.c */
    } options;
} pager;

static inline struct table *table_of(const struct method *method) {
    return heap_at(method->table);
}

/* False if the table is not on the list. */
static inline bool unlist_table(heap_ref *link, const struct table *table) {
    while (*link && *link != heap_ref_of(table))
        link = &((struct table *)heap_at(*link))->next;
    if (!*link)
        return false;
    *link = table->next;
    keep_store_order();
    return true;
}

#define FOR_EACH_RETIRED_TABLE(leader, member)                                                                         \
    for (struct table * (leader) = heap_at(pager.retired); (leader); (leader) = heap_at((leader)->next))               \
        for (struct table * (member) = (leader); (member); (member) = heap_at((member)->next_in_group))

/* Of a loaded table. */
static inline struct span part_span(const struct table *table, enum table_part part) {
    uintptr_t start = table->space->parts[part].span.start + table->parts[part].offset;
    return (struct span){start, start + table->parts[part].size};
}

static inline struct entry *entry_of(const struct method *method) {
    return &table_of(method)->entries[method->index];
}

static inline uintptr_t armed_target(uintptr_t stub) {
    return stub - STUB_CALL_SIZE;
}

static inline struct span block_of(const struct method *method) {
    uintptr_t start = table_of(method)->space->zone.span.start + method->block;
    return (struct span){start, start + method->block_size};
}

/* Whether this state only holds a body that its method had before: see renew.c. */
static inline bool is_superseded(const struct method *method) {
    return entry_of(method)->arg != heap_ref_of(method);
}

static inline bool is_unreachable(const struct method *method) {
    return method->stub &&
           (method->redirect || is_superseded(method) || entry_of(method)->target == armed_target(method->stub));
}

/* Whether the proof under way could let its body or its table go. */
static inline bool awaits_proof(const struct method *method) {
    const struct table *leader = heap_at(table_of(method)->leader);
    return (leader && leader->proof_epoch <= pager.epoch) ||
           (method->proof_epoch <= pager.epoch && is_unreachable(method));
}

/* Whether bodies must stay where they are, and entries unarmed. A description that is in the process must also stay
 * true without the debugger: for a fork child, a core file and the next debugger. */
static inline bool debugger_holds_bodies(void) {
    return pager.has_shown_modules || debugger_is_attached();
}

/* Whether bodies leave memory at all, in which case a mapped module's run from the zone too. */
static inline bool is_evicting(void) {
    return (pager.stats.budget_bytes || pager.options.stress || pager.options.idle_nanoseconds) &&
           !debugger_holds_bodies();
}

#endif
