/*
 * Records each unit of a piece as bytes in its extras, and reads those records and a linked module's facts back into
 * one list, newest first, with an index by name.
 */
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

/* Followed by the unit, padded to 8 bytes, then its loaded unit's methods and variables. */
struct record {
    uint64_t superseded;
    uint32_t unit_size;
    bool is_joined;
};

static atomic_bool are_kept;

void loaded_units_keep(void) {
    are_kept = true;
}

bool loaded_units_are_kept(void) {
    return are_kept;
}

/* ---- Remembering ---- */

/* Whether the symbol is this input's own, and not one that another input's definition or comdat displaced. */
static bool is_present(const struct input *input, const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    return symbol->input == input && (!section || section->role != ROLE_DROPPED);
}

struct tls_index place_of_variable(const struct link *link, const struct input *input, struct variable_parts parts) {
    if (!parts.symbol)
        return (struct tls_index){0, 0};
    const struct symbol found = symbol_at(link, input, parts.symbol), *symbol = &found;
    const struct section *section = section_of(symbol);
    if (!is_present(symbol->input, symbol) || symbol->kind == SYMBOL_UNDEFINED)
        return (struct tls_index){0, 0};
    bool is_own_tls = section && section->place.area == AREA_TLS;
    return (struct tls_index){is_own_tls ? (uintptr_t)link->piece->extras->tls : symbol->tls_module,
                              symbol->address + (uintptr_t)parts.addend};
}

int remember_unit(struct piece *piece, const struct object_index *object_index, uint64_t superseded,
                  struct loaded_unit *out) {
    const struct unit *unit = object_index->unit;
    size_t size = object_index->description->size, padded = align_up(size, sizeof(uint64_t));
    size_t places_size = unit->method_count * sizeof *out->methods + unit->variable_count * sizeof *out->variables;
    struct record *record =
        piece_extras(piece) ? buffer_extend(&piece->extras->loaded_units, sizeof *record + padded + places_size) : NULL;
    if (!record)
        return fail_out_of_memory();
    *record = (struct record){superseded, (uint32_t)size, !piece->is_first_load};
    uint8_t *description = memcpy(record + 1, object_index->description->bytes, size);
    *out = (struct loaded_unit){.unit = unit, .methods = (void *)(description + padded)};
    out->variables = (void *)(out->methods + unit->method_count);
    return 0;
}

static int remember_input(struct link *link, const struct input *input, const struct object_index *object_index) {
    struct loaded_unit loaded;
    int status = remember_unit(link->piece, object_index, 0, &loaded);
    for (uint32_t i = 0; !status && i < object_index->unit->method_count; i++) {
        struct symbol symbol = symbol_at(link, input, object_index->methods[i].symbol);
        loaded.methods[i] = is_present(input, &symbol) ? (void *)symbol.address : NULL;
    }
    for (uint32_t i = 0; !status && i < object_index->unit->variable_count; i++)
        loaded.variables[i] = place_of_variable(link, input, object_index->variables[i]);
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

/* An object from `ld -r`, or one that lost its symbols, gets no record. It still loads, but cannot be patched. */
int remember_units(struct link *link) {
    if (!are_kept || !link->piece->is_first_load)
        return 0;
    int status = 0;
    FOR_EACH (struct input *, input, &link->inputs) {
        struct object_index object_index = {0};
        if (!status && (*input)->object.units.count == 1 && !object_index_read(&(*input)->object, &object_index))
            status = remember_input(link, *input, &object_index);
        object_index_free(&object_index);
    }
    return status;
}

/* ---- Reading those records ---- */

static int read_record(struct loaded_units *all, struct reader *reader) {
    const struct record *record = (const void *)read_bytes(reader, sizeof *record);
    const uint8_t *bytes = read_bytes(reader, align_up(record->unit_size, sizeof(uint64_t)));
    struct unit_list *units = BUFFER_PUSH(&all->unit_lists, struct unit_list);
    int status = units ? unit_list_parse(all->module->name, bytes, record->unit_size, units) : fail_out_of_memory();
    if (status)
        return status;
    struct loaded_unit loaded = {
        .unit = units->units, .predecessor = record->superseded, .is_joined = record->is_joined};
    loaded.methods = (void *)read_bytes(reader, loaded.unit->method_count * sizeof *loaded.methods);
    loaded.variables = (void *)read_bytes(reader, loaded.unit->variable_count * sizeof *loaded.variables);
    buffer_append(&all->list, &loaded, sizeof loaded);
    return 0;
}

static int read_records(struct loaded_units *all) {
    loader_lock();
    for (const struct piece *piece = all->module->pieces; piece; piece = piece->older)
        if (piece->extras && piece->extras->loaded_units.size)
            buffer_append(&all->records, piece->extras->loaded_units.bytes, piece->extras->loaded_units.size);
    loader_unlock();
    int status = all->records.failed ? fail_out_of_memory() : 0;
    for (struct reader reader = reader_over(all->records.bytes, all->records.size); !status && reader_left(&reader);)
        status = read_record(all, &reader);
    return status;
}

/* Undoing an edit brings an earlier id back, so a unit supersedes only those that are older than itself. */
static void mark_superseded(struct loaded_units *all) {
    struct loaded_unit *list = BUFFER_ITEMS(&all->list, struct loaded_unit);
    for (size_t i = 0; i < BUFFER_COUNT(&all->list, struct loaded_unit); i++) {
        uint64_t id = list[i].predecessor;
        for (size_t j = i + 1; id && j < BUFFER_COUNT(&all->list, struct loaded_unit); j++)
            list[j].is_superseded |= list[j].unit->id == id;
    }
}

/* ---- Reading a linked module's facts ---- */

struct linked_units {
    struct facts_contents facts;
    const struct unit_list *units;
    struct loaded_unit *loaded; /* in the order of the units */
};

static int place_methods(const struct linked_units *linked, struct piece *piece) {
    for (uint32_t i = 0; i < piece->catalog->method_count && i < linked->facts.method_count; i++) {
        const struct unit *unit;
        const struct unit_method *method = unit_list_find(linked->units, linked->facts.methods[i].key, &unit);
        if (!method)
            continue;
        struct method_ref ref;
        int status = method_in_piece(piece, i, &ref);
        if (status)
            return status;
        linked->loaded[unit - linked->units->units].methods[method - unit->methods] = ref.address;
    }
    return 0;
}

static void place_variables(const struct linked_units *linked, struct reader places, void *handle) {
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
            struct tls_index *variable = &linked->loaded[unit - linked->units->units].variables[i];
            if (unit->variables[i].flags & UNIT_THREAD_LOCAL)
                *variable = (struct tls_index){tls_module, tls_module ? place : 0};
            else if (place > HIGHEST_TOMBSTONE)
                *variable = (struct tls_index){0, map->l_addr + place};
        }
    }
}

static bool add_empty_units(struct loaded_units *all, struct linked_units *linked) {
    size_t size = 0;
    const struct unit *units = linked->units->units;
    for (size_t i = 0; i < linked->units->count; i++)
        size += units[i].method_count * sizeof(void *) + units[i].variable_count * sizeof(struct tls_index);
    uint8_t *room = buffer_extend(&all->places, size + 1);
    linked->loaded = buffer_extend(&all->list, linked->units->count * sizeof(struct loaded_unit));
    for (size_t i = 0; room && linked->loaded && i < linked->units->count; i++) {
        struct loaded_unit *loaded = &linked->loaded[i];
        *loaded = (struct loaded_unit){.unit = &units[i], .methods = (void *)room};
        loaded->variables = (void *)(loaded->methods + units[i].method_count);
        room = (uint8_t *)(loaded->variables + units[i].variable_count);
    }
    return room && linked->loaded;
}

static int read_facts(struct loaded_units *all) {
    const struct linked_mapping *mapping = all->module->linked;
    struct facts_contents facts;
    struct table_info table = table_info_of(mapping->piece->pager);
    struct unit_list *units = BUFFER_PUSH(&all->unit_lists, struct unit_list);
    int status = units ? facts_read(all->module->name, linked_facts(table.header), table.header->facts.size,
                                    &all->facts, &facts, units)
                       : fail_out_of_memory();
    if (status)
        return status;
    struct linked_units linked = {facts, .units = units};
    if (!add_empty_units(all, &linked))
        return fail_out_of_memory();
    place_variables(&linked, reader_over(facts.sections.places, facts.sections.places_size), mapping->handle);
    return place_methods(&linked, mapping->piece);
}

/* ---- Finding ---- */

static void index_item(struct loaded_units *all, const char *name, struct definition item) {
    uint32_t count = (uint32_t)BUFFER_COUNT(&all->items, struct definition);
    uint32_t index = all->items.failed ? count : name_map_add(&all->item_indexes, name, strlen(name), count);
    if (index >= count) {
        buffer_append(&all->items, &item, sizeof item);
        return;
    }
    struct definition *first = &BUFFER_ITEMS(&all->items, struct definition)[index];
    if (!item.is_variable && !first->is_variable)
        first->is_contested |= first->loaded_unit->methods[first->index] != item.loaded_unit->methods[item.index];
}

static void index_unit(struct loaded_units *all, const struct loaded_unit *loaded) {
    const struct unit *unit = loaded->unit;
    for (uint32_t i = 0; i < unit->method_count; i++)
        if (!(unit->methods[i].flags & UNIT_LOCAL) && loaded->methods[i])
            index_item(all, unit->methods[i].name, (struct definition){.loaded_unit = loaded, .index = i});
    for (uint32_t i = 0; i < unit->variable_count; i++)
        if (!(unit->variables[i].flags & UNIT_LOCAL) && is_placed(loaded->variables[i]))
            index_item(all, unit->variables[i].name,
                       (struct definition){.loaded_unit = loaded, .index = i, .is_variable = true});
}

int loaded_units_read(struct thaw_module *module, struct loaded_units *out) {
    *out = (struct loaded_units){.module = module};
    int status = read_records(out);
    if (!status && module->linked)
        status = read_facts(out);
    if (!status && out->list.failed)
        status = fail_out_of_memory();
    if (!status) {
        mark_superseded(out);
        FOR_EACH (const struct loaded_unit, loaded, &out->list)
            index_unit(out, loaded);
    }
    return !status && (out->items.failed || out->item_indexes.failed) ? fail_out_of_memory() : status;
}

void loaded_units_free(struct loaded_units *all) {
    FOR_EACH (struct unit_list, units, &all->unit_lists)
        unit_list_free(units);
    struct buffer *buffers[] = {&all->list, &all->records, &all->facts, &all->places, &all->unit_lists, &all->items};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    name_map_free(&all->item_indexes);
    symbol_table_free(all->symbols);
}

const struct loaded_unit *loaded_unit_with_id(const struct loaded_units *all, uint64_t unit_id) {
    FOR_EACH (const struct loaded_unit, loaded, &all->list)
        if (loaded->unit->id == unit_id)
            return loaded;
    return NULL;
}

const struct loaded_unit *loaded_unit_before(const struct loaded_units *all, const struct loaded_unit *loaded) {
    const struct loaded_unit *end = (const struct loaded_unit *)(all->list.bytes + all->list.size);
    for (const struct loaded_unit *older = loaded + 1; loaded->predecessor && older < end; older++)
        if (older->unit->id == loaded->predecessor)
            return older;
    return NULL;
}

const struct definition *find_definition(const struct loaded_units *all, const char *name) {
    uint32_t index = name_map_find(&all->item_indexes, name, strlen(name));
    return index == NAME_ABSENT ? NULL : &BUFFER_ITEMS(&all->items, struct definition)[index];
}

static struct tls_index place_at(const void *address) {
    struct tls_index place = {0, (uintptr_t)address};
    bool is_static;
    if (address)
        tls_locate(address, &place, &is_static);
    return place;
}

static struct tls_index find_in_file(struct loaded_units *all, const char *name, bool is_local) {
    if (all->module->linked && !all->symbols && !(all->symbols = symbol_table_read(all->module->linked)))
        all->ran_out_of_memory = true;
    return (struct tls_index){0, (uintptr_t)symbol_table_find(all->symbols, name, is_local)};
}

static struct tls_index place_of_item(const struct definition *item) {
    return item->is_variable ? item->loaded_unit->variables[item->index]
                             : (struct tls_index){0, (uintptr_t)item->loaded_unit->methods[item->index]};
}

struct tls_index place_of_name(struct loaded_units *all, const char *name) {
    const struct definition *item = find_definition(all, name);
    if (item && item->is_variable && (item->loaded_unit->is_joined || !all->module->linked))
        return place_of_item(item);
    /* For a module that was loaded, thaw_symbol() also finds aliases and symbols from assembly. */
    struct tls_index place =
        place_at(all->module->linked ? linked_symbol(all->module->linked, name) : thaw_symbol(all->module, name));
    if (!is_placed(place) && (!item || item->is_contested))
        place = find_in_file(all, name, false);
    return is_placed(place) || !item ? place : place_of_item(item);
}

void *loaded_unit_method(struct loaded_units *all, const struct loaded_unit *loaded, uint32_t index) {
    const struct unit_method *method = &loaded->unit->methods[index];
    if (loaded->methods[index] || !method->pin)
        return loaded->methods[index];
    bool is_local = method->flags & UNIT_LOCAL;
    return (void *)(is_local ? find_in_file(all, method->name, true) : place_of_name(all, method->name)).offset;
}

/* An executable reaches thread-local variables at a fixed distance from the thread pointer. libthaw's own are at such a
 * distance too, so it lends some. */
struct tls_index loaded_units_spare_tls(const struct loaded_units *all) {
    static _Thread_local _Alignas(SPARE_TLS_ALIGNMENT) uint8_t spare[SPARE_TLS_SIZE]
        __attribute__((tls_model("initial-exec")));
    if (all->module->linked && all->module->linked->is_program)
        return place_at(spare);
    struct tls_index place = {0};
    loader_lock();
    for (const struct piece *piece = all->module->pieces; piece; piece = piece->older)
        if (piece->extras && piece->extras->spare_tls)
            place = (struct tls_index){(uintptr_t)piece->extras->tls, piece->extras->spare_tls};
    loader_unlock();
    return place;
}

int loaded_units_status(const struct loaded_units *all) {
    return all->ran_out_of_memory ? fail_out_of_memory() : 0;
}
