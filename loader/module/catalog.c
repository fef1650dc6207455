#include "loader/module/catalog.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

static struct catalog_tables *tables_of(struct catalog *catalog) {
    if (!catalog->tables)
        catalog->tables = calloc(1, sizeof *catalog->tables);
    return catalog->tables;
}

static int add_pinned(struct catalog *catalog, const struct catalog_source *sources) {
    if (!tables_of(catalog) || !(catalog->tables->pinned = calloc(catalog->pinned_count, sizeof(struct code_span))))
        return fail_out_of_memory();
    for (uint32_t i = 0; i < catalog->pinned_count; i++) {
        catalog->tables->pinned[i] = sources[i].pinned;
        catalog->methods[catalog->method_count + i].pin = sources[i].pin;
    }
    return 0;
}

int catalog_create(const struct catalog_source *sources, uint32_t method_count, uint32_t pinned_count,
                   struct catalog **out) {
    size_t count = (size_t)method_count + pinned_count;
    size_t size = sizeof(struct catalog) + count * sizeof(struct catalog_method);
    for (size_t i = 0; i < count; i++)
        size += strlen(sources[i].name) + 1;
    struct catalog *catalog = malloc(size);
    if (!catalog)
        return fail_out_of_memory();
    *catalog = (struct catalog){NULL, method_count, pinned_count};
    char *strings = (char *)(catalog->methods + count);
    for (size_t i = 0; i < count; i++) {
        uint8_t opt_level = sources[i].unit ? (uint8_t)(THAW_O0 + sources[i].unit->opt_level) : 0;
        catalog->methods[i] = (struct catalog_method){.name = strings, .opt_level = opt_level};
        strings = stpcpy(strings, sources[i].name) + 1;
    }
    int status = pinned_count ? add_pinned(catalog, sources + method_count) : 0;
    if (status)
        catalog_free(catalog);
    else
        *out = catalog;
    return status;
}

void catalog_free(struct catalog *catalog) {
    struct catalog_tables *tables = catalog ? catalog->tables : NULL;
    if (tables) {
        buffer_free(&tables->stack_maps);
        free(tables->inliners);
        free(tables->pinned);
        free(tables);
    }
    free(catalog);
}

/* ---- Inlining. A unit lists what each method inlined, and replacement needs the inverse. ---- */

/* Each string is stored once, so within a unit a name's address stands for the name. */
struct known_name {
    const char *name; /* NULL if the slot is free */
    uint32_t unit;    /* the low bits of its unit's address, which tell the units of one list apart */
    uint32_t index;   /* in the catalog, or NAME_ABSENT */
};

struct inliner_search {
    struct name_map globals;
    struct known_name *slots; /* by address: the catalog's own methods, and names that were looked up already */
    size_t mask, room;
    struct buffer found; /* of struct inlining */
};

struct inlining {
    uint32_t callee, inliner;
};

static struct known_name *slot_for(const struct inliner_search *search, const struct unit *unit, const char *name) {
    for (size_t i = ((uintptr_t)name ^ (uintptr_t)unit << 16) * UINT64_C(0x9e3779b97f4a7c15) >> 32;; i++) {
        struct known_name *slot = &search->slots[i & search->mask];
        if (!slot->name || (slot->name == name && slot->unit == (uint32_t)(uintptr_t)unit))
            return slot;
    }
}

/* A name that is not of one of its unit's own methods may be that of another unit's. */
static uint32_t find_name(struct inliner_search *search, const struct unit *unit, const char *name) {
    struct known_name *slot = slot_for(search, unit, name);
    if (slot->name)
        return slot->index;
    uint32_t index = name_map_find(&search->globals, name, search->globals.count ? strlen(name) : 0);
    if (search->globals.count && search->room) {
        *slot = (struct known_name){name, (uint32_t)(uintptr_t)unit, index};
        search->room--;
    }
    return index;
}

static void find_inlinings(struct inliner_search *search, const struct unit *unit) {
    for (const struct unit_method *method = unit->methods; method < unit->methods + unit->method_count; method++) {
        uint32_t inliner = method->inlined_count ? find_name(search, unit, method->name) : NAME_ABSENT;
        for (uint32_t i = 0; inliner != NAME_ABSENT && i < method->inlined_count; i++) {
            struct inlining inlining = {find_name(search, unit, method->inlined[i]), inliner};
            if (inlining.callee != NAME_ABSENT && inlining.callee != inliner)
                buffer_append(&search->found, &inlining, sizeof inlining);
        }
    }
}

static int group_by_callee(struct catalog *catalog, const struct inlining *inlinings, size_t count) {
    if (!tables_of(catalog) || !(catalog->tables->inliners = calloc(count, sizeof(uint32_t))))
        return fail_out_of_memory();
    for (size_t i = 0; i < count; i++)
        catalog->methods[inlinings[i].callee].inliner_count++;
    for (uint32_t i = 0, end = 0; i < catalog->method_count + catalog->pinned_count; i++)
        catalog->methods[i].first_inliner = end += catalog->methods[i].inliner_count;
    while (count--)
        catalog->tables->inliners[--catalog->methods[inlinings[count].callee].first_inliner] = inlinings[count].inliner;
    return 0;
}

int catalog_add_inlining(struct catalog *catalog, const struct catalog_source *sources, const struct unit_list *lists,
                         size_t list_count) {
    uint32_t count = catalog->method_count + catalog->pinned_count;
    if (count < 2)
        return 0;
    size_t capacity = (size_t)4 << (31 - __builtin_clz(count));
    struct inliner_search search = {.slots = allocate_array(capacity, sizeof *search.slots),
                                    .mask = capacity - 1,
                                    .room = capacity / 4 * 3 - count};
    if (!search.slots)
        return fail_out_of_memory();
    bool has_other_units = list_count > 1 || (list_count && lists->count > 1);
    for (uint32_t i = 0; i < count; i++) {
        const struct unit_method *method = sources[i].method;
        if (!method)
            continue;
        *slot_for(&search, sources[i].unit, method->name) =
            (struct known_name){method->name, (uint32_t)(uintptr_t)sources[i].unit, i};
        if (!(method->flags & UNIT_LOCAL) && has_other_units)
            name_map_add(&search.globals, method->name, strlen(method->name), i);
    }
    for (size_t i = 0; i < list_count; i++)
        for (size_t j = 0; j < lists[i].count; j++)
            find_inlinings(&search, &lists[i].units[j]);
    int status = search.found.failed || search.globals.failed ? fail_out_of_memory() : 0;
    if (!status && search.found.size)
        status = group_by_callee(catalog, BUFFER_ITEMS(&search.found, struct inlining),
                                 BUFFER_COUNT(&search.found, struct inlining));
    buffer_free(&search.found);
    name_map_free(&search.globals);
    free(search.slots);
    return status;
}

uint32_t catalog_inliner(const struct catalog *catalog, const struct catalog_method *method, uint32_t which) {
    return catalog->tables->inliners[method->first_inliner + which];
}

/* ---- Pinned code ---- */

struct code_span catalog_pinned_span(const struct catalog *catalog, uint32_t index) {
    return catalog->tables->pinned[index - catalog->method_count];
}

uint32_t catalog_pinned_at(const struct catalog *catalog, uintptr_t pc) {
    uint32_t low = 0, high = catalog->pinned_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (catalog->tables->pinned[middle].address <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return UINT32_MAX;
    /* Assembly may give a function no size. */
    const struct code_span *span = &catalog->tables->pinned[low - 1];
    return !span->size || pc - span->address < span->size ? catalog->method_count + low - 1 : UINT32_MAX;
}

/* ---- Stack maps, in version 3 of LLVM's format. Each object brings one table. ---- */

enum { STACK_MAP_VERSION = 3, FUNCTION_SIZE = 24, CONSTANT_SIZE = 8, LOCATION_SIZE = 12, LIVE_OUT_SIZE = 4 };

/* Two lists, each with a 16-bit count after 16 other bits, and padded to 8 bytes. */
static struct stack_map read_stack_map(struct reader *reader) {
    struct stack_map map = {.record = reader->at};
    read64(reader);
    map.offset = read32(reader);
    read_bytes(reader, align_up((read32(reader) >> 16) * LOCATION_SIZE, 8));
    read_bytes(reader, align_up((read32(reader) >> 16) * LIVE_OUT_SIZE + 4, 8) - 4);
    return map;
}

static void read_stack_map_table(struct reader *reader, struct buffer *maps) {
    reader->failed |= (read32(reader) & 0xff) != STACK_MAP_VERSION;
    uint64_t function_count = read32(reader), constant_count = read32(reader);
    read32(reader);
    const uint8_t *function = read_bytes(reader, function_count * FUNCTION_SIZE);
    read_bytes(reader, constant_count * CONSTANT_SIZE);
    for (; !reader->failed && function_count--; function += FUNCTION_SIZE) {
        for (uint64_t left = load64(function + 16); !reader->failed && left--;) {
            struct stack_map map = read_stack_map(reader);
            map.function = load64(function);
            map.frame_size = load64(function + 8);
            buffer_append(maps, &map, sizeof map);
        }
    }
}

static int compare_stack_maps(const void *left, const void *right) {
    const struct stack_map *a = left, *b = right;
    if (a->function != b->function)
        return a->function < b->function ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

int catalog_add_stack_maps(struct catalog *catalog, const char *file, const uint8_t *bytes, size_t size) {
    if (!tables_of(catalog))
        return fail_out_of_memory();
    struct buffer *maps = &catalog->tables->stack_maps;
    struct reader reader = reader_over(bytes, size);
    while (!reader.failed && reader_left(&reader))
        read_stack_map_table(&reader, maps);
    if (reader.failed)
        return fail(THAW_EFORMAT, "%s: its stack maps are damaged, or not of version 3; compile it again", file);
    if (maps->failed)
        return fail_out_of_memory();
    if (maps->size)
        qsort(maps->bytes, BUFFER_COUNT(maps, struct stack_map), sizeof(struct stack_map), compare_stack_maps);
    return 0;
}

const struct stack_map *catalog_stack_map(const struct catalog *catalog, uintptr_t function, size_t offset) {
    if (!catalog->tables || !catalog->tables->stack_maps.size)
        return NULL;
    const struct buffer *maps = &catalog->tables->stack_maps;
    struct stack_map wanted = {.function = function, .offset = offset};
    return bsearch(&wanted, maps->bytes, BUFFER_COUNT(maps, struct stack_map), sizeof wanted, compare_stack_maps);
}
