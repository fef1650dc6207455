/* Links the objects' debug sections, much as a linker does. A load never fails for what is wrong in them. */
#include "loader/link/dwarf.h"

#include "base/error.h"
#include "loader/join/join.h"

#include <stdlib.h>

/* DWARF_SECTION_COUNT unless the section is wanted. */
static enum dwarf_section kind_of(const struct section *section) {
    const struct object_section *source = section->source;
    bool is_plain = source->bytes && !(source->flags & (SHF_ALLOC | SHF_COMPRESSED));
    return is_plain ? dwarf_section_named(source->name) : DWARF_SECTION_COUNT;
}

/* A debug section's place is its offset in the joined section of its name. */
static void place_sections(const struct link *link, uint64_t *sizes) {
    FOR_EACH (struct input *, input, &link->inputs) {
        for (uint32_t i = 0; i < (*input)->object.section_count; i++) {
            struct section *section = &(*input)->sections[i];
            enum dwarf_section kind = kind_of(section);
            if (kind == DWARF_SECTION_COUNT)
                continue;
            section->place.offset = (uint32_t)sizes[kind];
            sizes[kind] += section->source->size;
        }
    }
}

/* In a join, a variable that the module has already lies in a section that is left out. */
static const struct join_node *bound_variable(const struct link *link, const struct input *input, uint32_t symbol) {
    if (!link->join)
        return NULL;
    FOR_EACH (struct join_part *, part, &link->join->parts) {
        const struct join_node *node = (*part)->input == input ? join_node_of(*part, symbol) : NULL;
        if (node && node->is_bound && node->variable != NAME_ABSENT)
            return node;
    }
    return NULL;
}

/* False for code or data that the link left out. */
static bool find_value(const struct link *link, const struct input *input, uint32_t index, uint64_t *value) {
    const struct join_node *variable = bound_variable(link, input, index);
    if (variable) {
        *value = variable->base.offset + input->object.symbols[index].value;
        return true;
    }
    struct symbol symbol = symbol_at(link, input, index);
    const struct section *section = section_of(&symbol);
    if (section && section->role != ROLE_DROPPED && is_movable(section->place.area))
        *value = DWARF_BODIES_START + address_of(link, section->place) - link->areas[AREA_BODIES].address +
                 symbol.source->value;
    else if (section && section->role == ROLE_DROPPED)
        *value = section->place.offset + symbol.source->value;
    else
        *value = symbol.address;
    return !section || section->role != ROLE_DROPPED || kind_of(section) != DWARF_SECTION_COUNT;
}

static void copy_section(const struct link *link, const struct section *section, uint8_t *to) {
    const struct object_section view = object_view(&section->input->object, section->source, true), *source = &view;
    /* Dropped code needs a tombstone address. In range and location lists, a pair of zeros would end the list. */
    uint64_t nowhere = kind_of(section) == DWARF_ranges || kind_of(section) == DWARF_loc;
    memcpy(to, source->bytes, source->size);
    for (size_t i = 0; i < source->relocation_count; i++) {
        struct object_relocation relocation;
        uint64_t value;
        if (object_read_relocation(&section->input->object, source, i, &relocation) ||
            relocation.how->size > sizeof value)
            continue;
        value =
            find_value(link, section->input, relocation.symbol, &value) ? value + (uint64_t)relocation.addend : nowhere;
        memcpy(to + relocation.offset, &value, relocation.how->size);
    }
}

int keep_dwarf(struct link *link) {
    struct kept_dwarf header = {0};
    if (pager_wants_dwarf())
        place_sections(link, header.sizes);
    if (!header.sizes[DWARF_info])
        return 0;
    uint64_t starts[DWARF_SECTION_COUNT + 1] = {sizeof header + link->method_count * sizeof(uint64_t)};
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        starts[i + 1] = starts[i] + header.sizes[i];
    struct piece_extras *extras = piece_extras(link->piece);
    struct kept_dwarf *kept = extras ? extras->dwarf = malloc(starts[DWARF_SECTION_COUNT]) : NULL;
    if (!kept)
        return fail_out_of_memory();
    *kept = header;
    for (uint32_t i = 0; i < link->method_count; i++)
        kept->homes[i] = DWARF_BODIES_START + link->plans[i].body.place.code.address - link->areas[AREA_BODIES].address;
    FOR_EACH (struct input *, input, &link->inputs) {
        for (uint32_t i = 0; i < (*input)->object.section_count; i++) {
            const struct section *section = &(*input)->sections[i];
            if (kind_of(section) != DWARF_SECTION_COUNT)
                copy_section(link, section, (uint8_t *)kept + starts[kind_of(section)] + section->place.offset);
        }
    }
    return 0;
}
