#include "loader/input/object_index.h"

#include "base/error.h"
#include "base/name_map.h"
#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

enum { PLACES_HEADER_SIZE = 16 };

static bool lies_in(const struct object *object, uint32_t section, const char *name) {
    return section < object->section_count && starts_with(object->sections[section].name, name);
}

/* The section whose name begins with `name` that a relocation of `from` leads to, or 0. */
static uint32_t follow(const struct object *object, uint32_t from, const char *name) {
    const struct object_section *section = &object->sections[from];
    struct object_relocation relocation;
    for (size_t i = 0; i < section->relocation_count && !object_read_relocation(object, section, i, &relocation); i++)
        if (lies_in(object, object->symbols[relocation.symbol].section, name))
            return object->symbols[relocation.symbol].section;
    return 0;
}

static int find_method_parts(const struct object *object, struct object_index *object_index) {
    const struct unit *unit = object_index->unit;
    struct name_map indexes = {0};
    for (uint32_t i = 0; i < unit->method_count; i++)
        name_map_add(&indexes, unit->methods[i].name, strlen(unit->methods[i].name), i);
    for (uint32_t i = 1; i < object->symbol_count; i++) {
        const struct object_symbol *symbol = &object->symbols[i];
        if (symbol->type != STT_FUNC || !symbol->section || symbol->section >= object->section_count ||
            lies_in(object, symbol->section, BODY_SECTION))
            continue;
        uint32_t index = name_map_find(&indexes, symbol->name, strlen(symbol->name));
        if (index == NAME_ABSENT)
            continue;
        struct method_parts *parts = &object_index->methods[index];
        *parts = (struct method_parts){.symbol = i, .body = symbol->section};
        if (lies_in(object, symbol->section, STUB_SECTION)) {
            parts->stub = symbol->section;
            parts->entry = follow(object, parts->stub, ENTRY_SECTION);
            parts->body = follow(object, parts->entry, BODY_SECTION);
        }
    }
    int status = indexes.failed ? fail_out_of_memory() : 0;
    name_map_free(&indexes);
    for (uint32_t i = 0; !status && i < unit->method_count; i++)
        if (!unit->methods[i].pin && (!object_index->methods[i].entry || !object_index->methods[i].body))
            status = object_damaged(object, "a method lacks its symbol, entry or body");
    return status;
}

static int find_variable_parts(const struct object *object, const struct object_section *places,
                               struct object_index *object_index) {
    for (size_t i = 0; i < places->relocation_count; i++) {
        struct object_relocation relocation;
        int status = object_read_relocation(object, places, i, &relocation);
        if (status)
            return status;
        uint64_t index = (relocation.offset - PLACES_HEADER_SIZE) / sizeof(uint64_t);
        if (index < object_index->unit->variable_count)
            object_index->variables[index] = (struct variable_parts){relocation.symbol, relocation.addend};
    }
    return 0;
}

int object_index_read(const struct object *object, struct object_index *out) {
    const struct unit *unit = object->units.units;
    *out = (struct object_index){.unit = unit,
                                 .methods = calloc(unit->method_count + 1, sizeof *out->methods),
                                 .variables = calloc(unit->variable_count + 1, sizeof *out->variables)};
    int status = out->methods && out->variables ? find_method_parts(object, out) : fail_out_of_memory();
    for (uint32_t i = 1; !status && i < object->section_count; i++) {
        if (lies_in(object, i, UNIT_SECTION))
            out->description = &object->sections[i];
        else if (lies_in(object, i, PLACES_SECTION))
            status = find_variable_parts(object, &object->sections[i], out);
    }
    return status;
}

void object_index_free(struct object_index *object_index) {
    free(object_index->methods);
    free(object_index->variables);
}
