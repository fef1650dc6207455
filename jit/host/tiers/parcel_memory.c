/*
 * Owns the memory for parcels' constants and counts, and frees withdrawn units. A parcel's memory is freed only when
 * the pager has freed every body of the parcel, no method has its latest counts there, and no address in it can have
 * escaped. Runs under the tiers' lock.
 */
#include "jit/host/tiers/unit.h"

enum { JUMP = 0xe9, LEA = 0x8d }; /* opcodes */

/* The constants and counts of one parcel. They lie in a table that has no methods. */
struct parcel_memory {
    struct parcel_memory *next;
    struct table *table;
    struct span counts;
    uint32_t capacity, body_count;
    bool has_escaped; /* the program may hold an address in it, so it lasts as long as its unit */
    struct body_name {
        uint32_t link, version;
    } bodies[];
};

static struct tiered_unit *detached_units; /* of linked modules, which may still be mapped */

static size_t record_size(uint32_t capacity) {
    return sizeof(struct parcel_memory) + capacity * sizeof(struct body_name);
}

struct table *allocate_parcel_memory(struct tiered_unit *unit, struct space *space, const struct parcel *parcel) {
    const struct parcel_header *header = parcel->header;
    struct table_plan plan = {.parts = {[PART_CONSTANTS] = {header->constants_size, header->constants_alignment},
                                        [PART_DATA] = {header->counts_size, _Alignof(struct method_counts)}}};
    uint32_t capacity = 0;
    struct parcel_item item;
    for (struct reader bodies = parcel->bodies; parcel_next(&bodies, &item);)
        capacity++;
    struct parcel_memory *memory = pager_allocate(record_size(capacity), _Alignof(struct parcel_memory));
    if (!memory || pager_create_table(space, &plan, &memory->table)) {
        pager_release(memory, record_size(capacity));
        return NULL;
    }
    memory->counts.start = (uintptr_t)pager_table_part(memory->table, PART_DATA);
    memory->counts.end = memory->counts.start + header->counts_size;
    memory->capacity = capacity;
    for (uint32_t i = 0; i < header->fixup_count; i++) /* a body can load such an address */
        memory->has_escaped |= parcel->fixups[i].kind == FIXUP_ADDRESS && parcel->fixups[i].target == TARGET_CONSTANTS;
    memory->next = unit->parcel_memory;
    keep_store_order();
    unit->parcel_memory = memory;
    return memory->table;
}

/* Whether an address in the parcel may outlive the body's frames: the optimiser turns `printf("hi\n")` into a jump to
 * puts() with a new constant. Only the counting functions get the address of counts, so that escapes only in a tail
 * call. */
static bool may_escape(struct parcel_item item) {
    bool takes_counts = false, has_tail_call = false;
    for (const struct fixup *fixup = item.fixups; fixup < item.fixups + item.body->fixup_count; fixup++) {
        if (fixup->offset < 2 || fixup->offset >= item.body->code_size)
            continue;
        const uint8_t *field = item.bytes + fixup->offset;
        bool takes_address = field[-2] == LEA || fixup->kind == FIXUP_ADDRESS;
        if (takes_address && fixup->target == TARGET_CONSTANTS)
            return true;
        takes_counts |= takes_address && fixup->target == TARGET_COUNTS;
        has_tail_call |= field[-1] == JUMP || stub_has_jump(field - 2);
    }
    return takes_counts && has_tail_call;
}

/* A continuation counts as superseded from the start, since it lasts as long as the bodies that may call it. */
void note_installed_body(struct tiered *method, struct parcel_item item) {
    struct parcel_memory *memory = method->unit->parcel_memory;
    memory->has_escaped |= may_escape(item);
    memory->bodies[memory->body_count] =
        (struct body_name){link_of(method), (uint8_t)(method->version - !!item.body->entry_gate)};
    keep_store_order();
    memory->body_count++;
}

static bool is_in_use(const struct tiered_unit *unit, const struct parcel_memory *memory) {
    for (const struct body_name *body = memory->bodies; body < memory->bodies + memory->body_count; body++) {
        const struct tiered *method = &unit->methods[body->link];
        if (method->version == body->version || method->has_superseded_body ||
            span_holds(memory->counts, (uintptr_t)method->counts))
            return true;
    }
    return memory->has_escaped;
}

static void free_first(struct parcel_memory **link, void (*free_table)(struct table *)) {
    struct parcel_memory *memory = *link;
    *link = memory->next;
    free_table(memory->table);
    pager_release(memory, record_size(memory->capacity));
}

static void mark_superseded(void *stub) {
    struct tiered *method = tiered_at(stub);
    if (method) {
        method->has_superseded_body = true;
        method->unit->has_superseded = true;
    }
}

static void sweep_module(struct table *module) {
    FOR_EACH_UNIT_OF (unit, module) {
        unit->has_superseded = false;
        FOR_EACH_TIERED (method, unit)
            method->has_superseded_body = false;
    }
    if (!pager_prune_superseded(module, mark_superseded))
        return;
    FOR_EACH_UNIT_OF (unit, module) {
        FOR_EACH_TIERED (method, unit)
            if (!method->has_superseded_body)
                drop_continuations(method, true);
        for (struct parcel_memory **link = &unit->parcel_memory; *link;) {
            if (is_in_use(unit, *link))
                link = &(*link)->next;
            else
                free_first(link, pager_destroy_table);
        }
    }
}

void sweep_parcel_memory(void) {
    FOR_EACH_UNIT (unit) {
        bool is_due = false;
        /* Only a module's first unit does this, so that each module is swept once. */
        for (struct tiered_unit *member = first_unit_of(unit->module) == unit ? unit : NULL; member;
             member = member->next_in_module)
            is_due |= member->has_superseded;
        if (is_due)
            sweep_module(unit->module);
    }
    free_detached_units(NULL);
}

static void free_unit_with(struct tiered_unit *unit, void (*free_table)(struct table *)) {
    while (unit->parcel_memory)
        free_first(&unit->parcel_memory, free_table);
    FOR_EACH_TIERED (method, unit) {
        pager_release(method->inlined, method->inlined_count * sizeof(struct tiered *));
        drop_continuations(method, false);
    }
    pager_release(unit, unit_size(unit->method_count));
}

void free_unit(struct tiered_unit *unit) {
    free_unit_with(unit, pager_destroy_table);
}

void free_unit_once_unmapped(struct tiered_unit *unit) {
    unit->next = detached_units;
    keep_store_order();
    detached_units = unit;
}

void free_detached_units(const struct table *attaching) {
    for (struct tiered_unit **link = &detached_units, *unit; (unit = *link);) {
        /* The pager may have given the new module the record of one that it has just forgotten. */
        if (unit->module != attaching && pager_knows_linked(unit->module)) {
            link = &unit->next;
            continue;
        }
        *link = unit->next;
        free_unit_with(unit, pager_discard_table);
    }
}
