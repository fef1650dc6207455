/*
 * What libthaw-rt offers to libthaw. Private: the two are always built together, and the names are exported with a
 * __thaw_ prefix so that they cannot clash with a host's.
 *
 * Every function may be called from any thread. Those that return int give 0 or a THAW_E* code and set no message.
 * None calls a hook while it holds the pager's lock, unless the hook's comment says so.
 */
#ifndef THAW_PAGEIN_PAGER_H
#define THAW_PAGEIN_PAGER_H

#include "format/body/record.h"
#include "format/table.h"
#include "pagein/stats.h"

#define PAGER_API(name) __asm__("__thaw_" #name) __attribute__((visibility("default")))

struct linked_header;
struct space;  /* address space whose parts all reach each other: a zone, its unwind table, stubs and data */
struct table;  /* a jump table, with its stubs and data: that of a linked module, or of one piece of a loaded one */
struct method; /* a method's state, or that of a block of pinned code */

/* What THAW_EUNSUPPORTED from the pager means. */
#define NO_WRITER_TEXT                                                                                                 \
    "this process has no way to write code; allow it /proc/self/mem, mprotect() with PROT_EXEC, or mremap()"

/* ---- Spaces and tables ---- */

enum table_part { PART_STUBS, PART_CONSTANTS, PART_DATA, PART_COUNT };

/* All of it lies in one ELF module, whose PT_GNU_EH_FRAME points to `unwind`. See struct linked_header. */
struct space_plan {
    uint8_t *unwind, *reserve;
    size_t reserve_size, zone_size;
    size_t stubs_size, constants_size; /* 0 for the usual shares of the reserve. The data gets what is left */
    uint8_t *slots;                    /* the pages of the unwind table that are not accessible yet, if any */
    size_t slots_size;
    bool is_remote; /* so far from other mappings that the reserve and the slots can be unmapped until they are used */
};

/* A space lasts for the life of the process. */
int pager_create_space(const struct space_plan *plan, struct space **out) PAGER_API(create_space);

/* The address that the call in each of the space's stubs must reach, and one in its zone to relocate bodies for. */
uintptr_t pager_space_thunk(const struct space *space) PAGER_API(space_thunk);
uintptr_t pager_space_zone(const struct space *space) PAGER_API(space_zone);
/* A copy of LEAF_CIE that lies below every body of the space. */
uintptr_t pager_space_cie(const struct space *space) PAGER_API(space_cie);

struct table_hooks {
    /* record_compress(), which libthaw-rt leaves out to stay small. Runs under the lock, wherever page-in can. */
    __typeof__(record_compress) *compress;
    /* A method with no body was called. Runs on the caller's stack, with its arguments saved and no lock held.
     * Returns where the call continues: a stub or native code. */
    void *(*miss)(void *user, struct method *method);
};

struct table_plan {
    uint32_t method_count; /* PART_DATA begins with their entries, and its size includes them */
    struct {
        size_t size, alignment;
    } parts[PART_COUNT];
    const struct table_hooks *hooks;
    void *user;
};

/* Reserves the parts. PART_DATA is zero and writable; fill the others with pager_write(). */
int pager_create_table(struct space *space, const struct table_plan *plan, struct table **out) PAGER_API(create_table);
uint8_t *pager_table_part(const struct table *table, enum table_part part) PAGER_API(table_part);

/* Writes to the table's stubs, constants or pinned code, none of which may be running yet. */
int pager_write(struct table *table, uintptr_t to, const void *bytes, size_t size) PAGER_API(write);

struct pager_write {
    uintptr_t to;
    const void *bytes;
    size_t size;
};

/* The same for several places. Most of a write's cost is paid only once. */
int pager_write_all(struct table *table, const struct pager_write *writes, size_t count) PAGER_API(write_all);

struct method_plan {
    uintptr_t stub;
    struct body_view body; /* a code_size of 0 declares a method with no body: see table_hooks.miss */
};

/* Gives every entry its method, copying the bodies: into the zone, or into the store if methods start evicted. */
int pager_define_methods(struct table *table, const struct method_plan *plans) PAGER_API(define_methods);

/* Makes the bodies of the plans from `first` on readable, and may end that of earlier ones. Returns the end of those
 * that are, or 0 to give up. Their shapes were known from the start. */
typedef uint32_t body_supplier(void *user, uint32_t first);
/* Like pager_define_methods(), for bodies that are not all in memory at once. */
int pager_define_in_batches(struct table *table, const struct method_plan *plans, body_supplier *supply, void *user)
    PAGER_API(define_in_batches);

/* Whether pager_define_methods() would compress `code_size` bytes of bodies at once, so that a dictionary pays. */
bool pager_starts_evicted(size_t code_size) PAGER_API(starts_evicted);
/* Before pager_define_methods(). Copies it. */
int pager_set_dictionary(struct table *table, struct dictionary dictionary) PAGER_API(set_dictionary);

/* Reserves a block of the zone for pinned code with `fde_count` unwind records. `index` is what
 * pager_describe_method() reports for it. */
int pager_place_pinned(struct table *table, uint32_t index, size_t size, size_t alignment, size_t fde_count,
                       uintptr_t *address) PAGER_API(place_pinned);

struct unwind_range {
    uintptr_t start, fde; /* the FDE and its CIE lie in PART_CONSTANTS */
};

/* `ranges` are sorted, and as many as pager_place_pinned() was told. */
void pager_describe_pinned(struct table *table, uintptr_t address, const struct unwind_range *ranges, size_t count)
    PAGER_API(describe_pinned);

/* Tells debuggers and profilers of a table that is complete and has not run. It may call dlopen(). */
void pager_announce_table(struct table *table) PAGER_API(announce_table);
/* Whether a debugger is attached, or has been told where bodies are. */
bool pager_is_debugged(void) PAGER_API(is_debugged);
/* Whether the debug information of an object that is loaded now will be of use. */
bool pager_wants_dwarf(void) PAGER_API(wants_dwarf);
/* Says that the process may dump core, which starts the ledger if there is a zone. Works wherever a page-in does. */
void pager_expect_core(void) PAGER_API(expect_core);

/* Promises that no new call will enter the group from outside it; calls under way go on, and it stays callable. One
 * proof covers the whole group, since a thread may pass from member to member. Cancels any earlier retirement that a
 * member is part of. */
void pager_retire_tables(struct table *const *tables, size_t count) PAGER_API(retire_tables);

/* The `user` of the first table of a group that is proved idle, once per retirement; NULL if there is none. */
void *pager_next_idle_table(void) PAGER_API(next_idle_table);

/* Frees a table that is idle or never ran. No cell in its data may still be linked. */
void pager_destroy_table(struct table *table) PAGER_API(destroy_table);

/* ---- Reclaiming ---- */

enum collect_scope {
    COLLECT_RETIRED, /* retired modules and superseded bodies, when that is worth a proof: see pacing.h */
    COLLECT_DUE,     /* the same and whatever the budget asks for, now and with every means */
    COLLECT_ALL,     /* likewise every body that can go */
};

/* Saves the caller's registers just below this function's frame, and gives the address from which its stack is live.
 * Use it in the outermost function of Thaw's: the frames below hold stale return addresses, which keep idle code. */
#define CALLERS_FRAMES() (__builtin_unwind_init(), (const void *)((const uintptr_t *)__builtin_frame_address(0) - 5))

/* `frame` is from CALLERS_FRAMES(). */
void pager_collect(enum collect_scope scope, const void *frame) PAGER_API(collect);

/* For a service that computes and calls no method: answers a collection that is waiting for this thread. */
void pager_attend(void) PAGER_API(attend);

/* Sets what THAW_<NAME> sets: "budget", "idle" and so on. Returns NULL, or a static text that says what is wrong. */
const char *pager_set_option(const char *name, const char *value) PAGER_API(set_option);
/* 0 removes the budget. */
int pager_set_budget(size_t bytes) PAGER_API(set_budget);

/* Registers a fiber's stack; a size of 0 removes the one at `base`. */
int pager_set_stack(const void *base, size_t size) PAGER_API(set_stack);

/* From now on, a word in the Nth 8 bytes at `start` counts as the return address `~complements[N]`. */
void pager_set_detours(const void *start, const uintptr_t *complements, size_t count) PAGER_API(set_detours);

void pager_read_stats(struct pager_stats *out) PAGER_API(read_stats);
void pager_count_jit_compile(uint64_t nanoseconds) PAGER_API(count_jit_compile);
#define PAGER_COUNTER(name) offsetof(struct pager_stats, name)
void pager_count(size_t counter, uint64_t amount) PAGER_API(count);

/* Zeroed memory that can be had and given back wherever page-in can run. `alignment` is at most a page. */
void *pager_allocate(size_t size, size_t alignment) PAGER_API(allocate);
void pager_release(void *memory, size_t size) PAGER_API(release);

/* Runs `serve` on a thread with every signal blocked, and again in the child of each fork() until it returns. It must
 * ask pager_program_has_ended() several times a second, and return when that says so. It should block rather than
 * compute: a running thread holds up every proof. */
int pager_start_service(void (*serve)(void)) PAGER_API(start_service);
bool pager_program_has_ended(void) PAGER_API(program_has_ended);

/* Differs from its value in every ancestor of this process, however the process was forked. */
uint32_t pager_fork_generation(void) PAGER_API(fork_generation);

/* ---- Profiles. These call malloc(). Those that return a string give NULL, or what is wrong. ---- */

/* THAW_PROFILE and `thaw profile` can record at the same time. */
enum recorder { RECORDER_SETTING, RECORDER_COMMAND, RECORDER_COUNT };

struct recording_plan {
    enum recorder recorder;
    int descriptor;   /* of the profile. It is not kept, and nobody else may add to the file during the call */
    bool is_from_now; /* and not from the table's start */
};

/* Calls profile_add() for a method of the table whose `user` is given. */
struct profile;
typedef void method_namer(const void *user, uint32_t index, struct profile *names);

/* From now on, each of the table's methods is marked in the file as it runs. Does nothing if that is so already. */
const char *pager_record_table(const struct recording_plan *plan, struct table *table, method_namer *name_of)
    PAGER_API(record_table);
/* The same for every linked module. */
const char *pager_record_linked(const struct recording_plan *plan) PAGER_API(record_linked);
/* Marks for RECORDER_COMMAND the methods whose code holds these addresses, which are sorted. */
void pager_record_places(const uintptr_t *places, size_t count) PAGER_API(record_places);
/* For one table, before it is destroyed, or with NULL for all. Returns whether all that ran of it is marked. */
bool pager_stop_recording(enum recorder recorder, struct table *table) PAGER_API(stop_recording);

/* These are for THAW_PROFILE, and print their failures. The last merges the names into the file, and frees them. */
bool pager_wants_profile(void) PAGER_API(wants_profile);
void pager_record_for_setting(struct table *table, method_namer *name_of) PAGER_API(record_for_setting);
void pager_finish_profile(struct profile *names, bool is_marked) PAGER_API(finish_profile);

/* ---- Methods, of loaded and of linked modules ---- */

/* NULL if `stub` is not a method's stub. Any address is safe. */
struct method *pager_method_of(const void *stub) PAGER_API(method_of);

/* The method or pinned block whose code in a zone holds `pc`, or NULL. Takes no lock and is signal-safe. */
struct method *pager_method_at(uintptr_t pc, uintptr_t *code_start) PAGER_API(method_at);

enum method_state { METHOD_RESIDENT, METHOD_ARMED, METHOD_EVICTED, METHOD_MAPPED, METHOD_DECLARED };

struct method_info {
    void *stub; /* NULL for pinned code */
    struct table *table;
    void *user;     /* the table's; NULL in a linked one */
    uint32_t index; /* of its entry */
    void *tag;
    void *replacement; /* where pager_redirect() sends it, or NULL */
    enum method_state state;
    bool held;
    bool ran;       /* not known of a mapped body, unless a profile is being recorded */
    uintptr_t code; /* of its own body; 0 unless that is in the zone or mapped */
    uint32_t size;
    uint32_t page_ins, evictions;
};

/* Takes no lock and is signal-safe, so the fields may come from slightly different moments. */
void pager_describe_method(const struct method *method, struct method_info *out) PAGER_API(describe_method);

/* One pointer for the loader to keep with the method. */
void pager_tag_method(struct method *method, void *tag) PAGER_API(tag_method);

struct table_info {
    struct space *space;
    void *user;
    const struct linked_header *header; /* NULL in a loaded one */
    struct entry *entries;
    uint32_t method_count;
};

/* Walks the linked modules: pass NULL first. The caller keeps them from being closed meanwhile. */
struct table *pager_next_linked_table(const struct table *previous) PAGER_API(next_linked_table);
void pager_describe_table(struct table *table, struct table_info *out) PAGER_API(describe_table);
/* Where a linked module's body lies in its file's pages, whether or not it runs there now; 0 if it is packed. */
uintptr_t pager_mapped_body(struct table *table, uint32_t index, uint32_t *size) PAGER_API(mapped_body);
/* NULL if memory ran out. */
struct method *pager_method_in(struct table *table, uint32_t index) PAGER_API(method_in);

/* With one store, sends the method's callers to `target`: another method's stub, which it then follows with no extra
 * jump, or native code. NULL sends them back to its own body. THAW_EINVAL if that would close a circle. */
int pager_redirect(struct method *method, void *target) PAGER_API(redirect);

/* Gives `heir`, a method with no body, a copy of `method`'s own body to run, wherever `method` is redirected. Both are
 * in one space, and `method`'s table must outlive `heir`'s. */
int pager_copy_body(struct method *heir, struct method *method) PAGER_API(copy_body);

/* Makes `body` the method's own. The one that it had is freed once it is idle. `*as_built` starts as NULL, and then
 * stands for the method's first body, or its lack of one, which a failure and pager_restore() go back to. */
int pager_renew(struct method *method, const struct body_view *body, __typeof__(record_compress) *compress,
                struct method **as_built) PAGER_API(renew);
void pager_restore(struct method *method, struct method *as_built) PAGER_API(restore);

/* Frees the states of the table's superseded bodies that have gone, and calls `note`, under the lock, with the stub of
 * each that is left. False if one may be left that has no state. */
bool pager_prune_superseded(struct table *table, void (*note)(void *stub)) PAGER_API(prune_superseded);
/* False once a linked module has been unmapped, unless a newer one has its record. Any address is safe. */
bool pager_knows_linked(const struct table *table) PAGER_API(knows_linked);
/* Frees a table with no methods, whose space went with such a linked module. */
void pager_discard_table(struct table *table) PAGER_API(discard_table);

/* Arms the methods at these stubs, so that their entries show which are called next. Any address is safe. */
void pager_arm(void *const *stubs, size_t count) PAGER_API(arm);

/* Calls `watch`, with no lock held, in each linked module's first constructor and last destructor from now on. */
typedef void linked_watcher(struct table *table, const struct linked_header *header, bool attaches);
void pager_watch_linked(linked_watcher *watch) PAGER_API(watch_linked);

/* Keeps `*cell` at the method's target. NULL unlinks the cell, and leaves the method's stub in it. */
int pager_link_cell(void **cell, struct method *method) PAGER_API(link_cell);

/* Pages the body in, so that the next call does not have to. */
int pager_prefetch(struct method *method) PAGER_API(prefetch);
/* While held, a method is resident and never armed, and its body does not move. Holds nest. */
int pager_hold(struct method *method, bool hold) PAGER_API(hold);
/* Arms the method; the next collection that proves its body idle frees it. */
int pager_evict(struct method *method) PAGER_API(evict);

#endif
