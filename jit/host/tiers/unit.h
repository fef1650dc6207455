/*
 * The host's records of the units that have a snapshot, and of their methods. method_state.c has the state diagram, and
 * docs/internals/tiers.md the policy.
 *
 * A first call or a counter can bring any thread here, even from a signal handler or from inside malloc(). So all code
 * under the tiers' lock keeps the pager's rules: it blocks signals, uses the pager's memory, and makes raw system
 * calls. A fork child finds the lock free. The lock order is: loader, first calls, tiers, pager.
 */
#ifndef THAW_JIT_HOST_TIERS_UNIT_H
#define THAW_JIT_HOST_TIERS_UNIT_H

#include "format/parcel.h"
#include "format/snapshot.h"
#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

/* A method's tier state. A unit has one for each link, up to its last separable link. */
struct tiered {
    struct tiered_unit *unit; /* NULL unless the link leads to a method that this unit owns */
    void *stub;
    struct method *as_built;      /* see pager_renew() */
    struct method_counts *counts; /* of the latest body that had counters */
    struct tiered **inlined;      /* the methods that its body has inlined */
    uint8_t *stale_flag;          /* of its optimised body's parcel, or NULL: see guards.h */
    struct continuation *continuations;
    uint32_t inlined_count, slot_count, site_count;
    uint32_t microseconds;
    uint32_t surprises; /* that its optimised body has reported */
    uint64_t earlier_calls, earlier_back_edges;
    int64_t hot_since; /* process_cpu_time() when this body became hot, or 0 */
    uint8_t tier, generation;
    uint8_t version;               /* counts its changes of body */
    uint8_t wanted, sent;          /* the tier to ask for, and the tier that a helper is compiling; or 0 */
    uint8_t samples;               /* how many samples found it called */
    uint8_t failures;              /* requests that brought it no code */
    uint8_t continuation_requests; /* since it got its body */
    bool has_run, is_from_cache;
    bool is_cold;       /* a whole run has shown that it is not worth optimising */
    bool has_warmed_up; /* it was cold once, and was found hot since */
    bool is_final;      /* it gets no further tier */
    bool must_be_called;
    bool has_superseded_body; /* an earlier body was still alive at the last sweep */
};

struct tiered_unit {
    struct tiered_unit *next, *previous; /* in `tiered_units`, newest first */
    struct tiered_unit *next_in_module;
    uint64_t serial;
    const char *name;
    const struct snapshot_header *snapshot;
    struct digest key;
    struct table *module;
    struct parcel_memory *parcel_memory;
    uint64_t known_to;                  /* the serial of the helper that has its snapshot */
    uint32_t wanted_count, task_number; /* for the request being written; tasks count from 1 */
    bool is_active;                     /* some method may be hot; set without the lock */
    bool is_listed;
    bool has_superseded; /* an earlier body of some method may still be alive */
    bool has_cold_news;  /* the cache has not yet been told of a cold method */
    uint32_t method_count;
    struct tiered methods[];
};

#define FOR_EACH_UNIT(unit) for (struct tiered_unit * (unit) = tiered_units; (unit); (unit) = (unit)->next)
/* A NULL module selects every unit. */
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

static inline uint8_t rank_of(const struct tiered *method) {
    return body_rank(method->generation, method->tier);
}

static inline bool can_profile_again(const struct tiered *method) {
    return method->tier == TIER_OPTIMISED && method->generation < GENERATION_COUNT - 1 && can_ask_for_tier(method);
}

/* The tier of the continuations that the method's old calls should get, which is none if it is below TIER_PROFILING. A
 * precompiled method runs its built code while it awaits its optimised body, and such a call need not wait for that. */
static inline enum tier tier_for_continuations(const struct tiered *method) {
    return method->tier == TIER_BUILT && (method->wanted | method->sent) == TIER_OPTIMISED ? TIER_OPTIMISED
                                                                                           : method->tier;
}

/* lock.c. `mask` keeps the caller's signal mask. */
void tiers_lock(uint64_t *mask);
bool tiers_try_lock(uint64_t *mask);
void tiers_unlock(const uint64_t *mask);
/* These drop and retake the lock around a wait for a helper. Signals stay blocked. */
void tiers_leave(void);
void tiers_return(void);
/* This lock guards the first tier's helper. The caller holds the tiers' lock, which is dropped while it waits. */
void first_calls_lock(void);
void first_calls_unlock(void);

/* units.c. Enrols each linked module as it attaches, from now on. Call it without the lock. */
void watch_linked_modules(void);

/* The rest is for use under the lock. */

/* units.c. Returns the method that has this stub, or NULL. */
struct tiered *tiered_at(const void *stub);

struct tiered_unit *first_unit_of(const struct table *module);

/* Returns the method to which a link leads, if another precompiled unit of the same module owns it; or NULL. */
struct tiered *foreign_method_at(const struct tiered_unit *unit, uint32_t link);

/* method_state.c, which has the state diagram. */
void method_enrol(struct tiered_unit *unit, uint32_t link, void *stub);
/* The cache says that an earlier run found the method cold. */
void method_recall_cold(struct tiered *method);
void method_mark_run(struct tiered *method);
void method_count_sample(struct tiered *method);
void method_mark_hot(struct tiered *method);
/* Starts the method's time of measuring anew. */
void method_restart_window(struct tiered *method);
void method_count_surprises(struct tiered *method, uint32_t count);
void method_want_profiling(struct tiered *method);
void method_end_measuring(struct tiered *method, bool is_cold);
void method_count_continuation_request(struct tiered *method);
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
/* The undefined function that kept the last parcel from being installed, or "". */
extern char missing_function[LIBCALL_NAME_SIZE];

/* parcel_memory.c. Allocates memory for a parcel's constants and counts. Returns NULL on failure. */
struct table *allocate_parcel_memory(struct tiered_unit *unit, struct space *space, const struct parcel *parcel);
/* Records that the method's new body uses the parcel memory that was allocated last. */
void note_installed_body(struct tiered *method, struct parcel_item item);
/* Frees what superseded bodies and closed libraries have left. */
void sweep_parcel_memory(void);
/* These free a withdrawn unit. The second is for a linked module, which other threads may still run at exit. */
void free_unit(struct tiered_unit *unit);
void free_unit_once_unmapped(struct tiered_unit *unit);
/* Frees the units whose library is unmapped. Call it as each linked module attaches, or at any time with NULL. */
void free_detached_units(const struct table *attaching);

/* libcalls.c. resolve_libcalls() must run first, without the lock. libcall_address() returns 0 for an unknown name. */
void resolve_libcalls(void);
uintptr_t libcall_address(const char *wanted);

/* first_calls.c. Makes sure that first calls can reach a helper even if the host drops its rights. Drops the lock
 * meanwhile. Returns false if the shared memory for that cannot be had. */
bool prepare_first_calls(const struct tiered_unit *unit);
/* Gets first-tier code for the method and its likely callees, and drops the lock meanwhile. Returns NULL, or an
 * error. */
const char *fetch_first_code(struct tiered *method);

/* background.c. Has a helper compile the methods that want `tier`. Unless `waits`, it sends nothing while a helper is
 * busy with that tier. */
void send_for_code(enum tier tier, bool waits);
/* Whether a helper is compiling a continuation. There is only one at a time. */
bool is_awaiting_continuation(void);
/* Has a helper compile a continuation from the gate, in tier_for_continuations(). */
void send_for_continuation(struct tiered *method, uint32_t gate, bool waits);
/* Installs what has arrived from the background. */
void collect_background_code(void);
/* Waits until the helpers have their requests, so that they can fill the cache after the process has ended. */
void await_background_helpers(void);

/* continuations.c. Takes a step toward better code for a call whose counts have just run out. */
void move_call_on(struct method_counts *counts);
/* Gives the body to the pager. The method owns `inlined` from here on, unless this returns false. */
bool add_continuation(struct tiered *method, const struct parcel_body *body, const struct body_view *view,
                      struct tiered **inlined, uint8_t *stale_flag);
/* Has the method's continuations stop using their copies of the callee. */
void deoptimise_continuations(struct tiered *method, const struct tiered *callee);
/* If `frees_code`, the method must have no superseded body left. Otherwise its table's end frees the code. */
void drop_continuations(struct tiered *method, bool frees_code);

/* surprises.c. Counts surprises of the method's optimised code, and may have it profiled again. */
void note_surprises(struct tiered *method, uint32_t count);
/* Generated code calls report_surprise() (surprise_call.S), which calls the other once for `count` surprises. Neither
 * needs the lock. */
void report_surprise(void);
void sample_surprise(uintptr_t return_address, uint32_t count);

/* policy.c */
void note_first_call(void);
/* Whether enough time has passed since the last promote(). It needs no lock. */
bool is_step_due(void);
/* Takes each hot method to its next step. */
void promote(void);
/* Orders the next run's code, for a module or for all. It starts no helper, unless THAW_WAIT asks for that. */
void promote_before_leaving(const struct table *module, bool has_live_table);
/* Generated code calls this from any context, without the lock: see format/parcel.h. */
void poll_counts(struct method_counts *counts);

/* sampler.c. sample_unit() arms a precompiled unit's entries. Call start_sampler() after it, without the lock. */
void sample_unit(struct tiered_unit *unit);
void start_sampler(void);
/* Marks the methods that have run since the last sample. Called as a run ends. */
void note_last_calls(struct tiered_unit *unit);

#endif
