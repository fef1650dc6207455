/*
 * Keeps the list of units that have tiers. The loader enrols and withdraws the units of loaded modules, and the pager
 * those of linked modules. A stub belongs to at most one unit. The loader's questions about a method end up here too.
 */
#include "jit/host/tiers/unit.h"

#include "base/error.h"
#include "format/linked.h"
#include "jit/host/settings.h"
#include "jit/host/tiers/address_index.h"
#include "jit/host/tiers/next_run.h"
#include "jit/host/upcalls.h"
#include "jit/protocol/mailbox.h"
#include "loader/module/catalog.h"
#include "loader/module/module.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct tiered_unit *tiered_units;
static struct index methods_by_stub = {.key_offset = offsetof(struct tiered, stub)};
static struct index newest_unit_by_module = {.key_offset = offsetof(struct tiered_unit, module)};

struct tiered *tiered_at(const void *stub) {
    return index_find(&methods_by_stub, stub);
}

struct tiered_unit *first_unit_of(const struct table *module) {
    return module ? index_find(&newest_unit_by_module, module) : tiered_units;
}

struct tiered *foreign_method_at(const struct tiered_unit *unit, uint32_t link) {
    struct tiered *method = tiered_at((void *)snapshot_link_address(&snapshot_links(unit->snapshot)[link]));
    return method && method->unit != unit && method->unit->module == unit->module && !is_lazy(method->unit) ? method
                                                                                                            : NULL;
}

static bool has_enrolled(void) {
    return __atomic_load_n(&newest_unit_by_module.table, __ATOMIC_RELAXED);
}

/* ---- The list of units ---- */

/* A fork may have come between two stores of another thread, so a child trusts only the forward links. */
static void mend_list_after_fork(void) {
    static uint32_t generation;
    if (generation == pager_fork_generation())
        return;
    struct tiered_unit *previous = NULL;
    FOR_EACH_UNIT (unit) {
        unit->previous = previous;
        previous = unit;
    }
    generation = pager_fork_generation();
}

static void list_unit(struct tiered_unit *unit) {
    unit->next = tiered_units;
    if (unit->next)
        unit->next->previous = unit;
    __atomic_store_n(&tiered_units, unit, __ATOMIC_RELEASE);
    unit->is_listed = true;
}

static void unlist_unit(struct tiered_unit *unit) {
    if (!unit->is_listed)
        return;
    unit->is_listed = false;
    mend_list_after_fork();
    __atomic_store_n(unit->previous ? &unit->previous->next : &tiered_units, unit->next, __ATOMIC_RELEASE);
    if (unit->next)
        unit->next->previous = unit->previous;
}

/* ---- Enrolling ---- */

static struct tiered_unit *create_unit(const struct enrolment *enrolment, const struct snapshot_header *snapshot) {
    uint32_t count = snapshot->link_count;
    while (count && !(snapshot_links(snapshot)[count - 1].flags & LINK_IS_SEPARABLE))
        count--;
    struct tiered_unit *unit = pager_allocate(unit_size(count), _Alignof(struct tiered_unit));
    if (unit)
        *unit = (struct tiered_unit){
            .name = enrolment->name, .snapshot = snapshot, .module = enrolment->module, .method_count = count};
    return unit;
}

/* Takes ownership of the unit's methods. A link leads to no stub if its function is interposed or pinned. The first
 * unit that has an inline function owns it. Returns false if memory ran out. */
static bool claim_methods(struct tiered_unit *unit, const struct enrolment *enrolment) {
    for (uint32_t i = 0; i < unit->method_count; i++) {
        const struct snapshot_link *link = &snapshot_links(unit->snapshot)[i];
        uintptr_t stub = link->flags & LINK_IS_SEPARABLE ? snapshot_link_address(link) : 0;
        if (stub < enrolment->stubs || stub >= enrolment->stubs_end || tiered_at((void *)stub))
            continue;
        method_enrol(unit, i, (void *)stub);
        if (!index_put(&methods_by_stub, &unit->methods[i]))
            return false;
    }
    return true;
}

static void note_cold_methods(struct tiered_unit *unit, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *measured; (measured = next_measurement(&measurements, &slots));)
        if (measured->is_cold && method_at_link(unit, measured->link))
            method_recall_cold(method_at_link(unit, measured->link));
}

/* Installs the newest records first, so that the bodies which they supersede are skipped. */
static void install_cached(struct tiered_unit *unit, const struct buffer *records) {
    for (size_t i = BUFFER_COUNT(records, struct cache_record); i--;) {
        struct cache_record record = BUFFER_ITEMS(records, struct cache_record)[i];
        if (record.kind == CACHED_PARCEL)
            install_parcel(unit, record.bytes, record.size, true);
        else if (record.kind == CACHED_MEASUREMENTS)
            note_cold_methods(unit, reader_over(record.bytes, record.size));
    }
}

/* Appends the new unit to `units`, or NULL if it could not be made. */
static int enrol_snapshot(const struct enrolment *enrolment, const struct snapshot_header *snapshot,
                          struct buffer *units) {
    static uint64_t enrolled;
    struct tiered_unit **unit = BUFFER_PUSH(units, struct tiered_unit *);
    if (!unit || !(*unit = create_unit(enrolment, snapshot)))
        return fail_out_of_memory();
    uint64_t mask;
    tiers_lock(&mask);
    (*unit)->serial = ++enrolled;
    (*unit)->next_in_module = first_unit_of(enrolment->module);
    bool is_indexed = index_put(&newest_unit_by_module, *unit),
         is_whole = is_indexed && claim_methods(*unit, enrolment);
    tiers_unlock(&mask);
    if (!is_indexed) {
        pager_release(*unit, unit_size((*unit)->method_count));
        *unit = NULL;
    }
    return is_whole ? 0 : fail_out_of_memory();
}

/* A lazy method whose code has inlined another loses that code when the other is replaced. */
static bool may_make_first_calls(struct tiered_unit *unit) {
    FOR_EACH_TIERED (method, unit)
        if (!has_code(method) || (is_lazy(unit) && method->inlined_count))
            return true;
    return false;
}

/* Returns false if the unit could not make its first calls. */
static bool start_unit(struct tiered_unit *unit, struct digest module_key) {
    resolve_libcalls();
    unit->key = digest_bytes(is_lazy(unit) ? cache_key_base() : module_key, &unit->snapshot->digest, sizeof module_key);
    struct buffer storage = {0}, records = {0};
    const struct cache *cache = settings.cache;
    if (cache)
        cache_read(cache, unit->key, &storage, &records);
    uint64_t mask;
    tiers_lock(&mask);
    list_unit(unit);
    install_cached(unit, &records);
    if (!is_lazy(unit))
        sample_unit(unit);
    bool is_ready = !may_make_first_calls(unit) || prepare_first_calls(unit);
    tiers_unlock(&mask);
    buffer_free(&storage);
    buffer_free(&records);
    return is_ready;
}

/* Runs once all of a module's units are enrolled, since cached code of one may have inlined another's. For the same
 * reason, a cache key covers them all: an entry would otherwise fill up with code for units since rebuilt. Frees
 * `units`, and returns false if one could not make its first calls. */
static bool start_units(struct buffer *units) {
    struct digest module_key = units->size ? cache_key_base() : (struct digest){0};
    FOR_EACH (struct tiered_unit *, unit, units)
        if (*unit && !is_lazy(*unit))
            module_key = digest_bytes(module_key, &(*unit)->snapshot->digest, sizeof module_key);
    bool needs_sampler = false, are_ready = true;
    FOR_EACH (struct tiered_unit *, unit, units) {
        if (!*unit)
            continue;
        are_ready &= start_unit(*unit, module_key);
        needs_sampler |= !is_lazy(*unit);
    }
    /* This comes last, since writing code is cheaper while the process has one thread. */
    if (needs_sampler)
        start_sampler();
    buffer_free(units);
    return are_ready;
}

static int enrol_section(const struct enrolment *enrolment, struct buffer *units) {
    int status = 0;
    settings_read();
    for (struct reader reader = reader_over(enrolment->snapshots, enrolment->size); !status && reader_left(&reader);) {
        const struct snapshot_header *snapshot = snapshot_read(&reader);
        if (!snapshot)
            return fail(THAW_EVERSION, "%s: its IR is damaged, or from another version of Thaw; compile it again",
                        enrolment->name);
        status = enrol_snapshot(enrolment, snapshot, units);
    }
    return status;
}

int tiering_enrol(const struct enrolment *enrolments, size_t count) {
    struct buffer units = {0};
    int status = 0;
    for (size_t i = 0; !status && i < count; i++)
        status = enrol_section(&enrolments[i], &units);
    if (!start_units(&units) && !status)
        return fail(THAW_EHELPER, "%s: its lazy code needs System V shared memory; allow that, or compile it again",
                    enrolments->name);
    return status;
}

/* ---- Withdrawing ---- */

static void withdraw(const struct table *module, bool is_idle) {
    if (!has_enrolled())
        return;
    uint64_t mask;
    tiers_lock(&mask);
    promote_before_leaving(module, !is_idle);
    struct tiered_unit *first = first_unit_of(module);
    index_remove(&newest_unit_by_module, module);
    for (struct tiered_unit *unit = first, *next; unit; unit = next) {
        next = unit->next_in_module;
        unlist_unit(unit);
        FOR_EACH_TIERED (method, unit)
            index_remove(&methods_by_stub, method->stub);
        (is_idle ? free_unit : free_unit_once_unmapped)(unit);
    }
    tiers_unlock(&mask);
}

void tiering_withdraw(const struct table *module) {
    withdraw(module, true);
}

__attribute__((destructor)) static void promote_at_exit(void) {
    uint64_t mask;
    if (!has_enrolled())
        return;
    tiers_lock(&mask);
    promote_before_leaving(NULL, true);
    send_for_next_run();
    await_background_helpers();
    tiers_unlock(&mask);
}

/* ---- Linked modules ---- */

struct linked_search {
    uintptr_t header;
    const char *name;
    struct buffer snapshots; /* of const struct snapshot_header * */
};

static void read_notes(struct reader notes, struct buffer *snapshots) {
    while (reader_left(&notes)) {
        uint32_t name_size = read32(&notes), size = read32(&notes), type = read32(&notes);
        const uint8_t *name = read_bytes(&notes, align_up(name_size, 4)),
                      *field = read_bytes(&notes, align_up(size, 4));
        if (field && type == SNAPSHOT_NOTE_TYPE && size == sizeof(int32_t) && name_size == sizeof SNAPSHOT_NOTE_NAME &&
            !memcmp(name, SNAPSHOT_NOTE_NAME, name_size))
            buffer_append64(snapshots, (uintptr_t)(field + (int32_t)load32(field)));
    }
}

static int search_library(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct linked_search *search = argument;
    const ElfW(Phdr) *first = library->dlpi_phdr, *end = first + library->dlpi_phnum;
    bool is_found = false;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++)
        is_found |=
            segment->p_type == PT_LOAD && search->header - library->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    for (const ElfW(Phdr) *segment = first; is_found && segment < end; segment++)
        if (segment->p_type == PT_NOTE && segment->p_align == 4)
            read_notes(reader_over((void *)(library->dlpi_addr + segment->p_vaddr), segment->p_memsz),
                       &search->snapshots);
    search->name = library->dlpi_name[0] ? library->dlpi_name : program_invocation_name;
    return is_found;
}

/* A linked module whose IR cannot be used runs as it was built, so failures are ignored. */
static void on_linked_module(struct table *module, const struct linked_header *header, bool attaches) {
    if (!attaches) {
        withdraw(module, false);
        return;
    }
    int saved_errno = errno;
    uint64_t mask;
    tiers_lock(&mask);
    free_detached_units(module);
    tiers_unlock(&mask);
    struct linked_search search = {.header = (uintptr_t)header};
    if (settings.tier)
        dl_iterate_phdr(search_library, &search);
    uintptr_t stubs = (uintptr_t)header + (uintptr_t)(intptr_t)header->stubs.offset;
    struct enrolment enrolment = {search.name, module, .stubs = stubs, .stubs_end = stubs + header->stubs.size};
    struct buffer units = {0};
    FOR_EACH (const struct snapshot_header *const, snapshot, &search.snapshots)
        if (snapshot_has_known_version(*snapshot))
            enrol_snapshot(&enrolment, *snapshot, &units);
    start_units(&units);
    buffer_free(&search.snapshots);
    errno = saved_errno;
}

void watch_linked_modules(void) {
    pager_watch_linked(on_linked_module);
}

/* ---- For the loader ---- */

static _Noreturn void give_up(const char *name, const char *why) {
    const char *const pieces[] = {"thaw: cannot compile '", name, "' for its first call: ", why, "\n"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        kernel(write, 2, pieces[i], strlen(pieces[i]));
    abort();
}

void *tiering_miss(void *user, struct method *missed) {
    const struct piece *piece = user;
    struct method_info info;
    uint64_t mask;
    pager_describe_method(missed, &info);
    tiers_lock(&mask);
    struct tiered *method = tiered_at(info.stub);
    const char *problem = !method ? "its module's IR is damaged" : has_code(method) ? NULL : fetch_first_code(method);
    tiers_unlock(&mask);
    if (problem)
        give_up(piece->catalog->methods[info.index].name, problem);
    return info.stub;
}

int tiering_prepare(const void *stub, unsigned needs) {
    if (!has_enrolled())
        return 0;
    uint64_t mask;
    tiers_lock(&mask);
    struct tiered *method = tiered_at(stub);
    if (method && needs & NEEDS_CALLS && !method->must_be_called)
        method_forbid_inlining(method);
    if (method && needs & NEEDS_ONE_BODY)
        method_make_final(method);
    if (method && settings.wait)
        promote();
    const char *problem = method && needs & NEEDS_CODE && !has_code(method) ? fetch_first_code(method) : NULL;
    tiers_unlock(&mask);
    return problem ? fail(THAW_EHELPER, "cannot compile a lazy method: %s", problem) : 0;
}

void tiering_describe(const void *stub, thaw_method_info *info) {
    static const uint32_t levels[] = {[TIER_FIRST] = THAW_O0, [TIER_PROFILING] = THAW_O1, [TIER_OPTIMISED] = THAW_O3};
    _Static_assert((int)TIER_FIRST == THAW_TIER_FIRST && (int)TIER_OPTIMISED == THAW_TIER_OPTIMISED, "one numbering");
    if (!has_enrolled())
        return;
    uint64_t mask;
    tiers_lock(&mask);
    const struct tiered *method = tiered_at(stub);
    if (method) {
        info->tier = method->tier;
        info->opt_level = method->tier ? levels[method->tier] : info->opt_level;
        info->compile_microseconds = method->microseconds;
        info->calls = method->earlier_calls + (method->counts ? method->counts->calls : 0);
        info->back_edges = method->earlier_back_edges + (method->counts ? method->counts->back_edges : 0);
    }
    tiers_unlock(&mask);
}
