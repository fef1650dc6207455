/* Copies from a link what its piece must remember: names, methods, stack maps, ranges and destructors. */
#include "loader/link/link.h"

#include "base/error.h"
#include "loader/module/names.h"

#include <stdlib.h>
#include <string.h>

/* A weak definition that an import overrode is still exported, with the import's address. */
static bool is_exported(const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    if (section)
        return !is_movable(section->place.area) && section->role != ROLE_FRAMES;
    if (symbol->kind == SYMBOL_IMPORTED)
        return symbol->source->section != SHN_UNDEF && (symbol->tls_module ? symbol->is_forwarded : symbol->address);
    return symbol->kind == SYMBOL_DEFINED || symbol->kind == SYMBOL_COMMON;
}

static int describe_exports(struct link *link, bool *exports_constants) {
    struct buffer exports = {0};
    FOR_EACH (struct symbol *, each, &link->globals) {
        const struct symbol *symbol = *each;
        if (!is_exported(symbol) || (link->join && symbol->kind == SYMBOL_IMPORTED))
            continue;
        const struct section *section = section_of(symbol);
        struct export export = {
            .name = symbol->source->name,
            .address = symbol->is_forwarded ? symbol->target : symbol->address,
            .size = (uint32_t)symbol->source->size,
            .is_forwarded = symbol->is_forwarded,
            .is_thread_local = section && section->place.area == AREA_TLS,
            .is_weak = symbol->source->binding != STB_GLOBAL || symbol->kind != SYMBOL_DEFINED || link->join,
            .is_shareable = is_shareable(link, symbol),
            .is_hidden = symbol->is_hidden,
        };
        buffer_append(&exports, &export, sizeof export);
        *exports_constants |= section && section->place.area == AREA_CONSTANTS;
    }
    int status = exports.failed ? fail_out_of_memory()
                                : names_define(link->piece, BUFFER_ITEMS(&exports, struct export),
                                               BUFFER_COUNT(&exports, struct export));
    buffer_free(&exports);
    return status;
}

/* A pinned method has no entry, so it is known by its symbol, and its unit's description by that name. */
static void find_pinned_methods(struct link *link, const struct input *input) {
    struct buffer described = {0};
    struct name_map names = {0};
    for (size_t i = 0; i < input->object.units.count; i++) {
        const struct unit *unit = &input->object.units.units[i];
        for (const struct unit_method *method = unit->methods; method < unit->methods + unit->method_count; method++) {
            if (!method->pin)
                continue;
            name_map_add(&names, method->name, strlen(method->name),
                         (uint32_t)BUFFER_COUNT(&described, struct catalog_source));
            buffer_append(&described, &(struct catalog_source){method->name, unit, method, .pin = method->pin},
                          sizeof(struct catalog_source));
        }
    }
    link->sources.failed |= described.failed || names.failed;
    for (uint32_t i = 0; !link->sources.failed && i < input->object.symbol_count; i++) {
        const struct object_symbol *symbol = &input->object.symbols[i];
        const struct section *section =
            symbol->section < input->object.section_count ? &input->sections[symbol->section] : NULL;
        if (symbol->type != STT_FUNC || !section || section->place.area != AREA_PINNED)
            continue;
        uint32_t index = name_map_find(&names, symbol->name, strlen(symbol->name));
        struct catalog_source source = {symbol->name, .pin = input->is_foreign ? PIN_FOREIGN : PIN_ASSEMBLY};
        if (index < BUFFER_COUNT(&described, struct catalog_source))
            source = BUFFER_ITEMS(&described, struct catalog_source)[index];
        source.pinned = (struct code_span){address_of(link, section->place) + symbol->value, symbol->size};
        buffer_append(&link->sources, &source, sizeof source);
    }
    name_map_free(&names);
    buffer_free(&described);
}

/* Among aliases, the one that a unit describes sorts last, because catalog_pinned_at() finds the last. */
static int compare_pinned(const void *left, const void *right) {
    const struct catalog_source *a = left, *b = right;
    if (a->pinned.address != b->pinned.address)
        return a->pinned.address < b->pinned.address ? -1 : 1;
    return !!a->method - !!b->method;
}

static int describe_methods(struct link *link) {
    struct buffer units = {0};
    FOR_EACH (struct input *, input, &link->inputs) {
        if (link->areas[AREA_PINNED].size)
            find_pinned_methods(link, *input);
        buffer_append(&units, &(*input)->object.units, sizeof(struct unit_list));
    }
    struct catalog_source *sources = BUFFER_ITEMS(&link->sources, struct catalog_source);
    uint32_t pinned_count = (uint32_t)BUFFER_COUNT(&link->sources, struct catalog_source) - link->method_count;
    qsort(sources + link->method_count, pinned_count, sizeof *sources, compare_pinned);
    int status = link->sources.failed || units.failed
                     ? fail_out_of_memory()
                     : catalog_create(sources, link->method_count, pinned_count, &link->piece->catalog);
    if (!status)
        status = catalog_add_inlining(link->piece->catalog, sources, BUFFER_ITEMS(&units, struct unit_list),
                                      BUFFER_COUNT(&units, struct unit_list));
    buffer_free(&units);
    return status;
}

static int describe_stack_maps(struct link *link) {
    const struct named_span *span = find_named_span(link, STACK_MAP_SECTION);
    if (!span || span->place.area != AREA_DATA)
        return 0;
    return catalog_add_stack_maps(link->piece->catalog, link_name(link), bytes_of(link, span->place), span->size);
}

static int describe_range(struct link *link, size_t range, enum area_kind kind, bool is_wanted) {
    const struct area *area = &link->areas[kind];
    if (!is_wanted || !area->size)
        return 0;
    if (!piece_extras(link->piece))
        return fail_out_of_memory();
    link->piece->extras->ranges[range] = (struct range){area->address, area->address + area->size, NULL};
    return 0;
}

static int describe_destructors(struct link *link) {
    if (!link->destructors.count)
        return 0;
    struct piece_extras *extras = piece_extras(link->piece);
    if (!extras)
        return fail_out_of_memory();
    extras->destructors = (void (*const *)(void))address_of(link, link->destructors.place);
    extras->destructor_count = link->destructors.count;
    extras->prioritised_count = link->destructors.prioritised_count;
    return 0;
}

int describe_piece(struct link *link) {
    bool exports_constants = false;
    int status = describe_exports(link, &exports_constants);
    if (!status)
        status = describe_methods(link);
    if (!status)
        status = describe_stack_maps(link);
    if (!status)
        status = describe_range(link, RANGE_DATA, AREA_DATA, link->has_variables);
    if (!status)
        status = describe_range(link, RANGE_CONSTANTS, AREA_CONSTANTS, exports_constants);
    if (!status)
        status = describe_range(link, RANGE_STUBS, AREA_STUBS, link->ifuncs.size);
    if (!status)
        status = describe_range(link, RANGE_PINNED, AREA_PINNED, true);
    return status ? status : describe_destructors(link);
}
