/*
 * What the tiers know of the methods that have a snapshot. docs/internals/tiers.md has the policy.
 *
 *     lazy:         no code ──call──▶ first tier ──hot──▶ profiling ──measured──▶ optimised
 *     precompiled:  as built ─────────────────────hot──▶ profiling ──measured──▶ optimised
 *
 * A first call or a counter can bring any thread here, from a signal handler or from inside malloc(). So all that runs
 * under the tiers' lock keeps the pager's rules: signals are blocked, memory is the pager's, system calls are raw, and
 * the lock is free in a fork child. The loader's lock comes before this one, and the pager's after it.
 */
#ifndef THAW_JIT_HOST_TIERS_UNIT_H
#define THAW_JIT_HOST_TIERS_UNIT_H

#include "format/parcel.h"
#include "format/snapshot.h"
#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

/* One for each link, up to the last that is separable. */
struct tiered {
    struct tiered_unit *unit; /* NULL unless the link leads to a method, and this unit speaks for it */
    void *stub;
    struct method *as_built;      /* see pager_renew() */
    struct method_counts *counts; /* of its latest version that had any */
    struct tiered **inlined;      /* of its module */
    uint8_t *stale_flag;          /* of the parcel that its optimised body came in, if that has one */
    uint32_t inlined_count, slot_count, site_count;
    uint32_t microseconds;
    uint64_t earlier_calls, earlier_back_edges;
    int64_t hot_since; /* 0 until its present version has been seen to matter */
    uint8_t tier;
    uint8_t version;      /* counts its changes of body */
    uint8_t wanted, sent; /* tiers that it is to get next, and that a helper is working on; or 0 */
    uint8_t samples;      /* by probes */
    uint8_t failures;     /* of requests for it */
    bool has_run, is_from_cache;
    bool is_cold;       /* a whole run has shown that it is not worth optimising */
    bool has_warmed_up; /* it was cold once, and was found hot since */
    bool is_final;      /* it gets no further tier */
    bool must_be_called;
    bool has_superseded_body; /* as of the last sweep */
};

struct tiered_unit {
    struct tiered_unit *next, *previous; /* among all that have started, newest first */
    struct tiered_unit *next_in_module;
    uint64_t serial;
    const char *name;
    const struct snapshot_header *snapshot;
    struct digest key;
    struct table *module;
    struct parcel_memory *parcel_memory;
    uint64_t known_to;                  /* the serial of the helper that has its snapshot */
    uint32_t wanted_count, task_number; /* in the request that is being written; the second counts from 1 */
    bool is_active;                     /* some method may be hot; set without the lock */
    bool is_listed;
    bool has_superseded; /* some method's former body may be left */
    bool has_cold_news;  /* for the cache */
    uint32_t method_count;
    struct tiered methods[];
};

#define FOR_EACH_UNIT(unit) for (struct tiered_unit * (unit) = tiered_units; (unit); (unit) = (unit)->next)
/* NULL stands for any module. */
#define FOR_EACH_UNIT_OF(unit, module)                                                                                 \
    for (struct tiered_unit * (unit) = first_unit_of(module); (unit);                                                  \
         (unit) = (module) ? (unit)->next_in_module : (unit)->next)
#define FOR_EACH_TIERED(method, owner)                                                                                 \
    for (struct tiered * (method) = (owner)->methods; (method) < (owner)->methods + (owner)->method_count; (method)++) \
        if ((method)->unit)

extern struct tiered_unit *tiered_units;

static inline size_t unit_size(uint32_t method_count) {
    return sizeof(struct tiered_unit) + method_count * sizeof(struct tiered);
}

static inline uint32_t link_of(const struct tiered *method) {
    return (uint32_t)(method - method->unit->methods);
}

/* Returns NULL unless the unit owns a method at this link. */
static inline struct tiered *method_at_link(struct tiered_unit *unit, uint32_t link) {
    return link < unit->method_count && unit->methods[link].unit ? &unit->methods[link] : NULL;
}

static inline uint32_t flags_of(const struct tiered *method) {
    return snapshot_links(method->unit->snapshot)[link_of(method)].flags;
}

static inline bool is_lazy(const struct tiered_unit *unit) {
    return unit->snapshot->flags & SNAPSHOT_IS_LAZY;
}

static inline bool has_code(const struct tiered *method) {
    return method->tier != TIER_BUILT || !is_lazy(method->unit);
}

/* Never 0. The policy uses CPU time, so that it works the same on a busy machine or in a program that mostly waits. */
static inline int64_t process_cpu_time(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) | 1;
}

/* Whether the method can still get a tier, and is not waiting for one. */
static inline bool can_ask_for_tier(const struct tiered *method) {
    return !method->is_final && !method->wanted && !method->sent;
}

/* lock.c. `mask` keeps the caller's signal mask. */
void tiers_lock(uint64_t *mask);
bool tiers_try_lock(uint64_t *mask);
void tiers_unlock(const uint64_t *mask);
/* Let go of the lock and take it again, with signals still blocked, so that nobody else waits for a helper. */
void tiers_leave(void);
void tiers_return(void);
/* Guards the helper of first calls. It comes before the tiers' lock, which the first of these lets go of meanwhile. */
void first_calls_lock(void);
void first_calls_unlock(void);

/* units.c. Not under the lock. From here on, linked modules are enrolled as they attach. */
void watch_linked_modules(void);

/* The rest is for use under the lock. */

/* units.c. NULL for any other address. */
struct tiered *tiered_at(const void *stub);

struct tiered_unit *first_unit_of(const struct table *module);

/* The method of another precompiled unit of the same module to which a link leads, or NULL. */
struct tiered *foreign_method_at(const struct tiered_unit *unit, uint32_t link);

/* method_state.c, which has the state diagram. */
void method_enrol(struct tiered_unit *unit, uint32_t link, void *stub);
/* The cache says that an earlier run found the method cold. */
void method_recall_cold(struct tiered *method);
void method_mark_run(struct tiered *method);
void method_count_sample(struct tiered *method);
void method_mark_hot(struct tiered *method);
void method_want_profiling(struct tiered *method);
void method_end_measuring(struct tiered *method, bool is_cold);
void method_mark_sent(struct tiered *method);
/* The request ended without code for the method. After a few that a helper served, the method becomes final. */
void method_end_request(struct tiered *method, bool was_served);
/* Records a body that the pager has accepted. The method owns `inlined` from here on. */
void method_install(struct tiered *method, const struct parcel_body *body, struct tiered **inlined,
                    struct method_counts *counts, uint8_t *stale_flag, bool is_from_cache);
/* Returns the method to TIER_BUILT. Calls under way in its parcel stop using the callees inlined in their loops. */
void method_restore(struct tiered *method);
/* Deoptimises the callers that have inlined the method, and keeps others from inlining it. */
void method_forbid_inlining(struct tiered *callee);
void method_make_final(struct tiered *method);

/* install.c. Gives methods the parcel's bodies, where those are better than what they have. */
void install_parcel(struct tiered_unit *unit, const void *bytes, size_t size, bool is_from_cache);
/* The function for lack of which the last parcel was not installed, or "". */
extern char missing_function[LIBCALL_NAME_SIZE];

/* extras.c. Gives the unit memory for a parcel's constants and counts. NULL on failure. */
struct table *allocate_parcel_memory(struct tiered_unit *unit, struct space *space, const struct parcel *parcel);
/* The method has just got this body, of the parcel that was added last. */
void note_installed_body(struct tiered *method, struct parcel_item item);
/* Frees what superseded bodies and closed libraries have left. */
void sweep_parcel_memory(void);
/* The unit has been withdrawn. Other threads may still run a linked module that detaches at exit. */
void free_unit(struct tiered_unit *unit);
void free_unit_once_unmapped(struct tiered_unit *unit);
/* Must be called as each linked module attaches, and may be at any time with NULL. */
void free_detached_units(const struct table *attaching);

/* runtime.c: the functions that compiled code calls though its IR does not name them. The first is not for use under
 * the lock, and comes before the second, which gives 0 for another name. */
void resolve_libcalls(void);
uintptr_t libcall_address(const char *wanted);

/* courier.c. Has a helper compile the methods that want `tier`. Unless this waits for the code, it sends nothing while
 * a helper is busy with that tier. */
void send_for_code(enum tier tier, bool waits);
/* Writes down the same request for every tier, of a module or of all, where only the cache will see the code. It is
 * sent when enough has gathered, or by send_for_next_run(). Unless `is_linked`, a large one is dropped. */
void order_for_next_run(const struct table *module, bool is_linked);
/* As the process ends. */
void send_for_next_run(void);
/* Makes sure that first calls will find a helper, whatever the host gives up. These two let go of the lock meanwhile.
 */
void prepare_first_calls(const struct tiered_unit *unit);
/* The first tier, of this method and of its likely callees. Returns NULL, or why it cannot be had. */
const char *fetch_first_code(struct tiered *method);
/* Installs what has arrived from the background. */
void collect_background_code(void);

/* policy.c */
void note_first_call(void);
/* Takes each hot method to its next step. */
void promote(void);
/* Orders the next run's code, for a module or for all. It starts no helper, unless THAW_WAIT asks for that. */
void promote_before_leaving(const struct table *module, bool has_live_table);
/* What generated code calls, from anywhere and not under the lock: see format/parcel.h. */
void count_call(struct method_counts *counts);
void count_back_edge(struct method_counts *counts);
void poll_counts(struct method_counts *counts);

/* probe.c. The first is under the lock, and lets the second see which of a precompiled unit's methods run. */
void sample_unit(struct tiered_unit *unit);
void start_sampler(void);
/* Under the lock, as a run ends: adds the calls since the last probe to `has_run`. */
void note_last_calls(struct tiered_unit *unit);

#endif
