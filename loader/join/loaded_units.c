#include "loader/join/loaded_units.h"

#include "base/error.h"
#include "format/facts.h"
#include "format/linked.h"
#include "loader/link/link.h"
#include "loader/module/linked_module.h"
#include "loader/module/symbol_table.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

/* What linkers leave for a variable that they discarded. */
enum { HIGHEST_TOMBSTONE = 1 };

/* Followed by the unit, padded to 8 bytes, then its origin's methods and variables. */
struct record {
    uint64_t superseded;
    uint32_t unit_size;
    bool is_joined;
};

static atomic_bool are_kept;

void origins_keep(void) {
    are_kept = true;
}

bool origins_are_kept(void) {
    return are_kept;
}

/* ---- Remembering ---- */

/* Whether the symbol stands for what this input defines, or for what that was bound to. */
static bool is_present(const struct input *input, const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    return symbol->input == input && (!section || section->role != ROLE_DROPPED);
}

struct tls_index place_of_variable(const struct link *link, const struct input *input, struct variable_parts parts) {
    const struct symbol *symbol = input->symbols[parts.symbol];
    const struct section *section = section_of(symbol);
    if (!parts.symbol || !is_present(symbol->input, symbol) || symbol->kind == SYMBOL_UNDEFINED)
        return (struct tls_index){0, 0};
    bool is_own_tls = section && section->place.area == AREA_TLS;
    return (struct tls_index){is_own_tls ? (uintptr_t)link->piece->extras->tls : symbol->tls_module,
                              symbol->address + (uintptr_t)parts.addend};
}

int remember_origin(struct piece *piece, const struct anatomy *anatomy, uint64_t superseded, struct origin *out) {
    const struct unit *unit = anatomy->unit;
    size_t size = anatomy->description->size, padded = align_up(size, sizeof(uint64_t));
    size_t places_size = unit->method_count * sizeof *out->methods + unit->variable_count * sizeof *out->variables;
    struct record *record =
        piece_extras(piece) ? buffer_extend(&piece->extras->origins, sizeof *record + padded + places_size) : NULL;
    if (!record)
        return fail_out_of_memory();
    *record = (struct record){superseded, (uint32_t)size, !piece->is_first_load};
    uint8_t *description = memcpy(record + 1, anatomy->description->bytes, size);
    *out = (struct origin){.unit = unit, .methods = (void *)(description + padded)};
    out->variables = (void *)(out->methods + unit->method_count);
    return 0;
}

static int remember_input(struct link *link, const struct input *input, const struct anatomy *anatomy) {
    struct origin origin;
    int status = remember_origin(link->piece, anatomy, 0, &origin);
    for (uint32_t i = 0; !status && i < anatomy->unit->method_count; i++) {
        const struct symbol *symbol = input->symbols[anatomy->methods[i].symbol];
        origin.methods[i] = is_present(input, symbol) ? (void *)symbol->address : NULL;
    }
    for (uint32_t i = 0; !status && i < anatomy->unit->variable_count; i++)
        origin.variables[i] = place_of_variable(link, input, anatomy->variables[i]);
    return status;
}

int leave_spare_tls(struct link *link) {
    if (!are_kept || !link->piece->is_first_load || !link->areas[AREA_TLS].size)
        return 0;
    if (!piece_extras(link->piece))
        return fail_out_of_memory();
    link->piece->extras->spare_tls = area_reserve(link, AREA_TLS, SPARE_TLS_SIZE, SPARE_TLS_ALIGNMENT).offset;
    return 0;
}

/* An object from `ld -r`, or one that lost its symbols, loads well enough and only cannot be joined. */
int remember_origins(struct link *link) {
    if (!are_kept || !link->piece->is_first_load)
        return 0;
    int status = 0;
    FOR_EACH (struct input *, input, &link->inputs) {
        struct anatomy anatomy = {0};
        if (!status && (*input)->object.units.count == 1 && !anatomy_read(&(*input)->object, &anatomy))
            status = remember_input(link, *input, &anatomy);
        anatomy_free(&anatomy);
    }
    return status;
}

/* ---- Reading those records ---- */

static int read_record(struct origins *origins, struct reader *reader) {
    const struct record *record = (const void *)read_bytes(reader, sizeof *record);
    const uint8_t *bytes = read_bytes(reader, align_up(record->unit_size, sizeof(uint64_t)));
    struct unit_list *units = BUFFER_PUSH(&origins->unit_lists, struct unit_list);
    int status = units ? unit_list_parse(origins->module->name, bytes, record->unit_size, units) : fail_out_of_memory();
    if (status)
        return status;
    struct origin origin = {.unit = units->units, .predecessor = record->superseded, .is_joined = record->is_joined};
    origin.methods = (void *)read_bytes(reader, origin.unit->method_count * sizeof *origin.methods);
    origin.variables = (void *)read_bytes(reader, origin.unit->variable_count * sizeof *origin.variables);
    buffer_append(&origins->list, &origin, sizeof origin);
    return 0;
}

static int read_records(struct origins *origins) {
    loader_lock();
    for (const struct piece *piece = origins->module->pieces; piece; piece = piece->older)
        if (piece->extras && piece->extras->origins.size)
            buffer_append(&origins->records, piece->extras->origins.bytes, piece->extras->origins.size);
    loader_unlock();
    int status = origins->records.failed ? fail_out_of_memory() : 0;
    for (struct reader reader = reader_over(origins->records.bytes, origins->records.size);
         !status && reader_left(&reader);)
        status = read_record(origins, &reader);
    return status;
}

/* An edit that is undone brings a unit's id back, so only older origins count. */
static void mark_superseded(struct origins *origins) {
    struct origin *list = BUFFER_ITEMS(&origins->list, struct origin);
    for (size_t i = 0; i < BUFFER_COUNT(&origins->list, struct origin); i++) {
        uint64_t id = list[i].predecessor;
        for (size_t j = i + 1; id && j < BUFFER_COUNT(&origins->list, struct origin); j++)
            list[j].is_superseded |= list[j].unit->id == id;
    }
}

/* ---- Reading a linked module's facts ---- */

struct linked_origins {
    const struct linked_header *header;
    const struct unit_list *units;
    struct origin *origins; /* in the order of the units */
};

static int place_methods(const struct linked_origins *linked, struct piece *piece) {
    for (uint32_t i = 0; i < piece->catalog->method_count; i++) {
        struct method_fact fact;
        struct method_name name;
        const struct unit *unit;
        const struct unit_method *method;
        if (!facts_find(linked_facts(linked->header), linked->header->facts.size, i, &fact, &name) ||
            !(method = unit_list_find(linked->units, fact.key, &unit)))
            continue;
        struct method_ref ref;
        int status = method_in_piece(piece, i, &ref);
        if (status)
            return status;
        linked->origins[unit - linked->units->units].methods[method - unit->methods] = ref.address;
    }
    return 0;
}

static void place_variables(const struct linked_origins *linked, struct reader places, void *handle) {
    struct link_map *map;
    size_t tls_module;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) || dlinfo(handle, RTLD_DI_TLS_MODID, &tls_module))
        return;
    while (reader_left(&places)) {
        const struct unit *unit = unit_list_unit(linked->units, read64(&places));
        uint64_t count = read64(&places);
        for (uint64_t i = 0; i < count && !places.failed; i++) {
            uint64_t place = read64(&places);
            if (!unit || count != unit->variable_count || (int64_t)place < 0)
                continue;
            struct tls_index *variable = &linked->origins[unit - linked->units->units].variables[i];
            if (unit->variables[i].flags & UNIT_THREAD_LOCAL)
                *variable = (struct tls_index){tls_module, tls_module ? place : 0};
            else if (place > HIGHEST_TOMBSTONE)
                *variable = (struct tls_index){0, map->l_addr + place};
        }
    }
}

static bool add_empty_origins(struct origins *origins, struct linked_origins *linked) {
    size_t size = 0;
    const struct unit *units = linked->units->units;
    for (size_t i = 0; i < linked->units->count; i++)
        size += units[i].method_count * sizeof(void *) + units[i].variable_count * sizeof(struct tls_index);
    uint8_t *room = buffer_extend(&origins->places, size + 1);
    linked->origins = buffer_extend(&origins->list, linked->units->count * sizeof(struct origin));
    for (size_t i = 0; room && linked->origins && i < linked->units->count; i++) {
        struct origin *origin = &linked->origins[i];
        *origin = (struct origin){.unit = &units[i], .methods = (void *)room};
        origin->variables = (void *)(origin->methods + units[i].method_count);
        room = (uint8_t *)(origin->variables + units[i].variable_count);
    }
    return room && linked->origins;
}

static int read_facts(struct origins *origins) {
    const struct adoption *adoption = origins->module->linked;
    struct table_info table;
    struct facts_sections sections;
    pager_describe_table(adoption->piece->pager, &table);
    struct unit_list *units = BUFFER_PUSH(&origins->unit_lists, struct unit_list);
    int status = units ? facts_read(origins->module->name, linked_facts(table.header), table.header->facts.size,
                                    &origins->facts, &sections, units)
                       : fail_out_of_memory();
    if (status)
        return status;
    struct linked_origins linked = {.header = table.header, .units = units};
    if (!add_empty_origins(origins, &linked))
        return fail_out_of_memory();
    place_variables(&linked, reader_over(sections.places, sections.places_size), adoption->handle);
    return place_methods(&linked, adoption->piece);
}

/* ---- Finding ---- */

static void index_item(struct origins *origins, const char *name, struct origin_item item) {
    uint32_t count = (uint32_t)BUFFER_COUNT(&origins->items, struct origin_item);
    uint32_t index = origins->items.failed ? count : name_map_add(&origins->item_indexes, name, strlen(name), count);
    if (index >= count) {
        buffer_append(&origins->items, &item, sizeof item);
        return;
    }
    struct origin_item *first = &BUFFER_ITEMS(&origins->items, struct origin_item)[index];
    if (!item.is_variable && !first->is_variable)
        first->is_contested |= first->origin->methods[first->index] != item.origin->methods[item.index];
}

static void index_origin(struct origins *origins, const struct origin *origin) {
    const struct unit *unit = origin->unit;
    for (uint32_t i = 0; i < unit->method_count; i++)
        if (!(unit->methods[i].flags & UNIT_LOCAL) && origin->methods[i])
            index_item(origins, unit->methods[i].name, (struct origin_item){.origin = origin, .index = i});
    for (uint32_t i = 0; i < unit->variable_count; i++)
        if (!(unit->variables[i].flags & UNIT_LOCAL) && is_placed(origin->variables[i]))
            index_item(origins, unit->variables[i].name,
                       (struct origin_item){.origin = origin, .index = i, .is_variable = true});
}

int origins_read(struct thaw_module *module, struct origins *out) {
    *out = (struct origins){.module = module};
    int status = read_records(out);
    if (!status && module->linked)
        status = read_facts(out);
    if (!status && out->list.failed)
        status = fail_out_of_memory();
    if (!status) {
        mark_superseded(out);
        FOR_EACH (const struct origin, origin, &out->list)
            index_origin(out, origin);
    }
    return !status && (out->items.failed || out->item_indexes.failed) ? fail_out_of_memory() : status;
}

void origins_free(struct origins *origins) {
    FOR_EACH (struct unit_list, units, &origins->unit_lists)
        unit_list_free(units);
    struct buffer *buffers[] = {&origins->list,   &origins->records,    &origins->facts,
                                &origins->places, &origins->unit_lists, &origins->items};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    name_map_free(&origins->item_indexes);
    symbol_table_free(origins->symbols);
}

const struct origin *origin_with_id(const struct origins *origins, uint64_t unit_id) {
    FOR_EACH (const struct origin, origin, &origins->list)
        if (origin->unit->id == unit_id)
            return origin;
    return NULL;
}

const struct origin *origin_before(const struct origins *origins, const struct origin *origin) {
    const struct origin *end = (const struct origin *)(origins->list.bytes + origins->list.size);
    for (const struct origin *older = origin + 1; origin->predecessor && older < end; older++)
        if (older->unit->id == origin->predecessor)
            return older;
    return NULL;
}

const struct origin_item *origins_find(const struct origins *origins, const char *name) {
    uint32_t index = name_map_find(&origins->item_indexes, name, strlen(name));
    return index == NAME_ABSENT ? NULL : &BUFFER_ITEMS(&origins->items, struct origin_item)[index];
}

static struct tls_index place_at(const void *address) {
    struct tls_index place = {0, (uintptr_t)address};
    bool is_static;
    if (address)
        tls_locate(address, &place, &is_static);
    return place;
}

static struct tls_index find_in_file(struct origins *origins, const char *name, bool is_local) {
    if (origins->module->linked && !origins->symbols &&
        !(origins->symbols = symbol_table_read(origins->module->linked)))
        origins->ran_out_of_memory = true;
    return (struct tls_index){0, (uintptr_t)symbol_table_find(origins->symbols, name, is_local)};
}

static struct tls_index place_of_item(const struct origin_item *item) {
    return item->is_variable ? item->origin->variables[item->index]
                             : (struct tls_index){0, (uintptr_t)item->origin->methods[item->index]};
}

struct tls_index origins_place(struct origins *origins, const char *name) {
    const struct origin_item *item = origins_find(origins, name);
    if (item && item->is_variable && (item->origin->is_joined || !origins->module->linked))
        return place_of_item(item);
    /* Of a loaded module, this finds aliases and assembly too. */
    struct tls_index place = place_at(origins->module->linked ? adopted_symbol(origins->module->linked, name)
                                                              : thaw_symbol(origins->module, name));
    if (!is_placed(place) && (!item || item->is_contested))
        place = find_in_file(origins, name, false);
    return is_placed(place) || !item ? place : place_of_item(item);
}

void *origin_method(struct origins *origins, const struct origin *origin, uint32_t index) {
    const struct unit_method *method = &origin->unit->methods[index];
    if (origin->methods[index] || !method->pin)
        return origin->methods[index];
    bool is_local = method->flags & UNIT_LOCAL;
    return (void *)(is_local ? find_in_file(origins, method->name, true) : origins_place(origins, method->name)).offset;
}

/* An executable's code finds such variables at a fixed distance from the thread pointer, where libthaw's lie too. */
struct tls_index origins_spare_tls(const struct origins *origins) {
    static _Thread_local _Alignas(SPARE_TLS_ALIGNMENT) uint8_t spare[SPARE_TLS_SIZE]
        __attribute__((tls_model("initial-exec")));
    if (origins->module->linked && origins->module->linked->is_program)
        return place_at(spare);
    struct tls_index place = {0};
    loader_lock();
    for (const struct piece *piece = origins->module->pieces; piece; piece = piece->older)
        if (piece->extras && piece->extras->spare_tls)
            place = (struct tls_index){(uintptr_t)piece->extras->tls, piece->extras->spare_tls};
    loader_unlock();
    return place;
}

int origins_status(const struct origins *origins) {
    return origins->ran_out_of_memory ? fail_out_of_memory() : 0;
}
