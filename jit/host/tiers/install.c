/*
 * Relocates a parcel (format/parcel.h) for its unit, and hands its bodies to the pager. Parcels come from a helper or
 * from the cache, and may be out of date: a body is installed only if all that it inlined may still be inlined. Runs
 * under the tiers' lock.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"
#include "loader/space/zone.h"

#include <string.h>
#include <thaw/thaw.h>

enum { SITE_SIZE_LIMIT = 5 };

struct installer {
    struct tiered_unit *unit, *foreign_units[PARCEL_FOREIGN_LIMIT];
    struct parcel parcel;
    bool is_from_cache;
    uintptr_t zone, table;
    uintptr_t targets[TARGET_FIRST_IMPORT];
    uint8_t *constants; /* a copy to relocate, which begins with the imports */
    uint8_t *draft;     /* a copy of the body that is being relocated */
};

char missing_function[LIBCALL_NAME_SIZE];

static const size_t tier_counters[] = {[TIER_FIRST] = PAGER_COUNTER(first_tier_methods),
                                       [TIER_PROFILING] = PAGER_COUNTER(profiling_methods),
                                       [TIER_OPTIMISED] = PAGER_COUNTER(optimised_methods)};

/* Whether a body reaches the address from anywhere in the zone. */
static bool is_near(const struct installer *installer, uintptr_t address) {
    intptr_t from_zone = (intptr_t)(address - installer->zone), from_table = (intptr_t)(address - installer->table);
    return from_zone < INT32_MAX - PAGE && from_zone > (intptr_t)INT32_MIN + ZONE_SIZE + PAGE &&
           from_table == (int32_t)from_table;
}

/* Returns the cell through which to call an import, or 0 for a direct call. A stub, a PLT entry and a thunk all jump
 * through a cell, which the call can use itself. An absent weak function lies at 0, which is near to a non-PIE
 * executable. */
static uintptr_t cell_for_call(const struct installer *installer, uint32_t import, uintptr_t callee) {
    if (!callee || !is_near(installer, callee))
        return installer->targets[TARGET_CONSTANTS] + import * sizeof(uint64_t);
    const uint8_t *code = (const uint8_t *)callee;
    uintptr_t cell = stub_has_jump(code) ? stub_entry_address(code, callee) + offsetof(struct entry, target) : 0;
    return cell && is_near(installer, cell) ? cell : 0;
}

/* Applies a fixup to `to`, which is `size` bytes long. Returns false if it is malformed or out of range. */
static bool apply(const struct installer *installer, struct fixup fixup, struct body_part to, uint64_t size) {
    uint32_t import = fixup.target - TARGET_FIRST_IMPORT;
    bool is_import = fixup.target >= TARGET_FIRST_IMPORT;
    if ((is_import && import >= installer->parcel.header->import_count) ||
        (uint64_t)fixup.offset + (fixup.kind == FIXUP_ADDRESS ? sizeof(uint64_t) : sizeof(uint32_t)) > size)
        return false;
    uintptr_t base =
        is_import ? load64(installer->constants + import * sizeof(uint64_t)) : installer->targets[fixup.target];
    uintptr_t target = base + (uintptr_t)(intptr_t)fixup.addend, address = to.address + fixup.offset;
    uint8_t *field = to.bytes + fixup.offset;
    uintptr_t cell = fixup.kind == FIXUP_CALL && is_import ? cell_for_call(installer, import, base) : 0;
    if (cell)
        bind_call(field, address, cell);
    else if (fixup.kind == FIXUP_ADDRESS)
        store64(field, target);
    else if (is_near(installer, base))
        store32(field, (uint32_t)(fixup.kind == FIXUP_CIE ? address - target : target - address));
    else
        return false;
    return true;
}

/* ---- Links ---- */

/* Returns the unit that has one of the parcel's links, or NULL. Renumbers `*link` for that unit. */
static struct tiered_unit *unit_of(const struct installer *installer, uint32_t *link) {
    uint32_t place = parcel_unit_of(&installer->parcel, link);
    struct tiered_unit *unit = place ? installer->foreign_units[place - 1] : installer->unit;
    return unit && *link < unit->snapshot->link_count ? unit : NULL;
}

/* Returns the method at one of the parcel's links, or NULL unless it may be inlined. */
static struct tiered *inlinable_at(const struct installer *installer, uint32_t link) {
    struct tiered_unit *unit = unit_of(installer, &link);
    struct tiered *method = unit ? method_at_link(unit, link) : NULL;
    return method && !method->must_be_called ? method : NULL;
}

/* Returns false unless every call that was inlined from another unit still leads to the same function. */
static bool find_foreign_units(struct installer *installer) {
    const struct parcel *parcel = &installer->parcel;
    for (uint32_t i = 0; i < parcel->header->crossing_count; i++) {
        uint32_t from = parcel->crossings[i].from, to = parcel->crossings[i].to, place = parcel_unit_of(parcel, &to);
        const struct tiered_unit *caller = unit_of(installer, &from);
        const struct tiered *callee = caller && place ? foreign_method_at(caller, from) : NULL;
        if (!callee || link_of(callee) != to ||
            !same_digest(callee->unit->snapshot->digest, parcel->foreign_units[place - 1].digest) ||
            (installer->foreign_units[place - 1] && installer->foreign_units[place - 1] != callee->unit))
            return false;
        installer->foreign_units[place - 1] = callee->unit;
    }
    return true;
}

/* ---- Constants ---- */

/* Returns 0 if the unit was not linked against such a function. */
static uintptr_t libcall_of(const struct tiered_unit *unit, const char *name) {
    const struct snapshot_libcall *libcalls = snapshot_libcalls(unit->snapshot);
    for (uint32_t i = 0; i < unit->snapshot->libcall_count; i++)
        if (!strncmp(libcalls[i].name, name, LIBCALL_NAME_SIZE))
            return snapshot_link_address(&libcalls[i].link);
    return 0;
}

/* Prefers the function that one of the parcel's units was linked against to the process's own. */
static uintptr_t function_named(const struct installer *installer, const char *name) {
    uintptr_t address = libcall_of(installer->unit, name);
    for (uint32_t i = 0; !address && i < installer->parcel.header->foreign_count; i++)
        address = installer->foreign_units[i] ? libcall_of(installer->foreign_units[i], name) : 0;
    return address ? address : libcall_address(name);
}

static bool find_imports(const struct installer *installer) {
    const struct parcel *parcel = &installer->parcel;
    for (uint32_t i = 0; i < parcel->header->import_count; i++) {
        uint32_t index = parcel->imports[i] & ~IMPORT_BY_NAME;
        bool is_by_name = parcel->imports[i] & IMPORT_BY_NAME;
        const struct tiered_unit *unit = is_by_name ? NULL : unit_of(installer, &index);
        if (is_by_name ? index >= parcel->header->names_size : !unit)
            return false;
        uintptr_t address = is_by_name ? function_named(installer, parcel->names + index)
                                       : snapshot_link_address(&snapshot_links(unit->snapshot)[index]);
        if (is_by_name && !address) {
            memcpy(missing_function, parcel->names + index, strnlen(parcel->names + index, LIBCALL_NAME_SIZE - 1) + 1);
            missing_function[LIBCALL_NAME_SIZE - 1] = 0;
            return false;
        }
        store64(installer->constants + i * sizeof(uint64_t), address);
    }
    return true;
}

static struct table *reserve_memory(struct installer *installer) {
    struct table_info info;
    pager_describe_table(installer->unit->module, &info);
    struct table *memory = info.space ? allocate_parcel_memory(installer->unit, info.space, &installer->parcel) : NULL;
    if (!memory)
        return NULL;
    installer->zone = installer->targets[TARGET_BODY] = pager_space_zone(info.space);
    installer->table = (uintptr_t)info.entries;
    installer->targets[TARGET_CONSTANTS] = (uintptr_t)pager_table_part(memory, PART_CONSTANTS);
    installer->targets[TARGET_COUNTS] = (uintptr_t)pager_table_part(memory, PART_DATA);
    return memory;
}

static bool place_constants(struct installer *installer) {
    const struct parcel *parcel = &installer->parcel;
    uint32_t size = parcel->header->constants_size;
    memcpy(installer->constants, parcel->constants, size);
    struct table *memory = find_imports(installer) ? reserve_memory(installer) : NULL;
    struct body_part constants = {installer->constants, installer->targets[TARGET_CONSTANTS]};
    for (uint32_t i = 0; memory && i < parcel->header->fixup_count; i++)
        if (!apply(installer, parcel->fixups[i], constants, size))
            return false;
    return memory && !pager_write(memory, constants.address, constants.bytes, size);
}

/* ---- Bodies ---- */

static bool is_better(const struct installer *installer, const struct tiered *method, const struct parcel_body *body) {
    if ((has_code(method) && body_rank(body->generation, body->tier) <= rank_of(method)) ||
        (method->is_final && (has_code(method) || body->inlined_count)))
        return false;
    if (body->tier == TIER_PROFILING && installer->is_from_cache && method->is_cold)
        return false;
    /* The method is measured already, and runs its built code until the optimised body arrives. */
    return !(body->tier == TIER_PROFILING && has_code(method) && (method->wanted | method->sent) == TIER_OPTIMISED);
}

/* A continuation that profiles shares the counts of the method's body. */
static bool can_continue(const struct tiered *method, const struct parcel_body *body) {
    if (body->tier != tier_for_continuations(method) || body->generation != method->generation ||
        body->tier < TIER_PROFILING || method->is_final)
        return false;
    return body->tier == TIER_OPTIMISED ||
           (body->slot_count == method->counts->slot_count && body->gate_count == method->counts->gate_count);
}

/* Returns the method that should get the body, or NULL if the body is no improvement or is out of date. */
static struct tiered *recipient_of(const struct installer *installer, struct parcel_item item) {
    struct tiered *method = method_at_link(installer->unit, item.body->link);
    if (!method || !(item.body->entry_gate ? can_continue(method, item.body) : is_better(installer, method, item.body)))
        return NULL;
    for (uint32_t i = 0; i < item.body->inlined_count; i++)
        if (!inlinable_at(installer, item.inlined[i]))
            return NULL;
    return method;
}

static bool relocate_body(const struct installer *installer, struct parcel_item item, struct body_view *view) {
    uint8_t *draft = installer->draft;
    const struct parcel_body *body = item.body;
    uint64_t labels = parcel_labels_offset(body), fde = parcel_fde_offset(body), size = fde + body->fde_size;
    uintptr_t address = installer->targets[TARGET_BODY];
    uint8_t *sites = (uint8_t *)memcpy(draft, item.bytes, size) + size, *next = sites;
    for (uint32_t i = 0, previous = 0; i < body->fixup_count; i++) {
        struct fixup fixup = item.fixups[i];
        if (!apply(installer, fixup, (struct body_part){draft, address}, size))
            return false;
        if (fixup.offset < body->code_size) {
            next = put_site(next, previous, fixup.offset, fixup.target == TARGET_BODY);
            previous = fixup.offset;
        }
    }
    *view = (struct body_view){
        {body->code_size, body->label_count, body->fde_size, (uint8_t)body->align_log2},
        {{draft, address}, {draft + labels, address + labels}, {draft + fde, address + fde}},
        sites,
        (size_t)(next - sites),
    };
    return true;
}

/* Returns NULL if the loader bound this lazy inline function to code from another file, which must stay. */
static struct method *target_of(struct tiered *method) {
    struct method *target = pager_method_of(method->stub);
    struct method_info info = {0};
    if (!target || has_code(method) || method->as_built)
        return target;
    pager_describe_method(target, &info);
    return info.state == METHOD_DECLARED ? target : NULL;
}

static uint8_t *stale_flag_of(const struct installer *installer, const struct parcel_body *body) {
    bool is_guarded = body->tier == TIER_OPTIMISED && body->inlined_count && installer->parcel.header->counts_size;
    return is_guarded ? (uint8_t *)installer->targets[TARGET_COUNTS] : NULL;
}

/* Returns the counts, unless the body is optimised, and so has them only for its gates. */
static struct method_counts *prepare_counts(const struct installer *installer, struct tiered *method,
                                            const struct parcel_body *body) {
    if (body->tier == TIER_OPTIMISED && !body->gate_count)
        return NULL;
    struct method_counts *counts = (struct method_counts *)(installer->targets[TARGET_COUNTS] + body->counts_offset);
    /* A method that was hot already reports its first call, which starts its window. */
    bool was_hot = body->tier == TIER_PROFILING && (has_code(method) || installer->is_from_cache);
    *counts = (struct method_counts){was_hot && !settings.wait ? 0 : (int64_t)settings.threshold - 1, method,
                                     .slot_count = body->slot_count, .gate_count = body->gate_count,
                                     .rank = body_rank(larger(method->generation, body->generation), body->tier)};
    /* Without a cache, this is the only record of the earlier workload, so the new profile goes on from it. */
    if (body->generation > method->generation && body->slot_count == method->slot_count && body->slot_count &&
        !settings.cache)
        memcpy(counts->slots, method->counts->slots, body->slot_count * sizeof *counts->slots);
    return body->tier == TIER_OPTIMISED ? NULL : counts;
}

static bool renew_method(const struct installer *installer, struct tiered *method, struct parcel_item item,
                         struct tiered **inlined) {
    const struct parcel_body *body = item.body;
    struct method_counts *counts = prepare_counts(installer, method, body);
    struct method *target = target_of(method);
    struct body_view view;
    if (!target || !relocate_body(installer, item, &view))
        return false;
    int status = pager_renew(target, &view, record_compress, &method->as_built);
    /* A failed pager_renew() has dropped the former body, so the tier state must follow. */
    if (status && status != THAW_EFIXED)
        method_restore(method);
    if (status)
        return false;
    method_install(method, body, inlined, counts, stale_flag_of(installer, body), installer->is_from_cache);
    pager_count(tier_counters[body->tier], 1);
    if (body->tier == TIER_FIRST && !body->is_generated)
        pager_count(PAGER_COUNTER(fallback_methods), 1);
    return true;
}

static bool continue_method(const struct installer *installer, struct tiered *method, struct parcel_item item,
                            struct tiered **inlined) {
    struct installer sharing = *installer;
    if (item.body->tier == TIER_PROFILING)
        sharing.targets[TARGET_COUNTS] = (uintptr_t)method->counts;
    else
        prepare_counts(installer, method, item.body);
    struct body_view view;
    return relocate_body(&sharing, item, &view) &&
           add_continuation(method, item.body, &view, inlined, stale_flag_of(installer, item.body));
}

static void install_body(const struct installer *installer, struct tiered *method, struct parcel_item item) {
    size_t inlined_size = item.body->inlined_count * sizeof(struct tiered *);
    struct tiered **inlined = inlined_size ? pager_allocate(inlined_size, sizeof(struct tiered *)) : NULL;
    for (uint32_t i = 0; inlined && i < item.body->inlined_count; i++)
        inlined[i] = inlinable_at(installer, item.inlined[i]);
    if ((inlined || !inlined_size) &&
        (item.body->entry_gate ? continue_method : renew_method)(installer, method, item, inlined))
        note_installed_body(method, item);
    else
        pager_release(inlined, inlined_size);
}

/* Returns the room that the largest body needs, with its table of relocation sites. */
static size_t largest_draft(struct reader bodies) {
    size_t largest = 1;
    for (struct parcel_item item; parcel_next(&bodies, &item);)
        largest = larger(largest, parcel_fde_offset(item.body) + item.body->fde_size +
                                      (size_t)item.body->fixup_count * SITE_SIZE_LIMIT);
    return largest;
}

void install_parcel(struct tiered_unit *unit, const void *bytes, size_t size, bool is_from_cache) {
    struct installer installer = {unit, .is_from_cache = is_from_cache};
    struct parcel_item item;
    missing_function[0] = 0;
    if (!parcel_open(bytes, size, &installer.parcel) || !find_foreign_units(&installer))
        return;
    size_t constants_size = align_up(installer.parcel.header->constants_size, sizeof(uint64_t));
    size_t size_of_drafts = constants_size + largest_draft(installer.parcel.bodies);
    for (struct reader bodies = installer.parcel.bodies; parcel_next(&bodies, &item);) {
        struct tiered *method = recipient_of(&installer, item);
        if (!method)
            continue;
        if (!installer.constants &&
            (!(installer.constants = pager_allocate(size_of_drafts, sizeof(uint64_t))) || !place_constants(&installer)))
            break;
        installer.draft = installer.constants + constants_size;
        install_body(&installer, method, item);
    }
    if (installer.constants && is_from_cache)
        pager_count(PAGER_COUNTER(cache_hits), 1);
    pager_release(installer.constants, size_of_drafts);
}
