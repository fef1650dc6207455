#include "loader/module/catalog.h"

#include "base/error.h"
#include "base/hash_table.h"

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

/* Each method is entered under its unit and, unless it is static, under a NULL unit too. */
struct known_name {
    struct hash_link link;
    const struct unit *unit;
    const char *name;
    uint32_t index;
};

struct inlining {
    uint32_t callee, inliner;
};

static uint64_t hash_known_name(struct hash_link *link) {
    const struct known_name *known = CONTAINER_OF(link, struct known_name, link);
    return hash_scoped_name(known->unit, known->name);
}

static uint32_t find_name(struct hash_table *table, const struct unit *unit, const char *name) {
    for (;; unit = NULL) {
        for (struct hash_link *link = hash_table_chain(table, hash_scoped_name(unit, name)); link; link = link->next) {
            const struct known_name *known = CONTAINER_OF(link, struct known_name, link);
            if (known->unit == unit && !strcmp(known->name, name))
                return known->index;
        }
        if (!unit)
            return UINT32_MAX;
    }
}

static void find_inlinings(struct hash_table *table, const struct unit *unit, struct buffer *found) {
    for (const struct unit_method *method = unit->methods; method < unit->methods + unit->method_count; method++) {
        uint32_t inliner = method->inlined_count ? find_name(table, unit, method->name) : UINT32_MAX;
        for (uint32_t i = 0; inliner != UINT32_MAX && i < method->inlined_count; i++) {
            struct inlining inlining = {find_name(table, unit, method->inlined[i]), inliner};
            if (inlining.callee != UINT32_MAX && inlining.callee != inliner)
                buffer_append(found, &inlining, sizeof inlining);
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
    struct known_name *names = calloc(count, 2 * sizeof *names), *next = names;
    if (!names)
        return fail_out_of_memory();
    struct hash_table table = {.hash = hash_known_name};
    for (uint32_t i = 0; i < count; i++) {
        if (!sources[i].method)
            continue;
        *next = (struct known_name){{NULL}, sources[i].unit, sources[i].name, i};
        hash_table_add(&table, &next++->link);
        *next = (struct known_name){{NULL}, NULL, sources[i].name, i};
        if (!(sources[i].method->flags & UNIT_LOCAL))
            hash_table_add(&table, &next++->link);
    }
    struct buffer found = {0};
    for (size_t i = 0; i < list_count; i++)
        for (size_t j = 0; j < lists[i].count; j++)
            find_inlinings(&table, &lists[i].units[j], &found);
    int status = found.failed ? fail_out_of_memory() : 0;
    if (!status && found.size)
        status = group_by_callee(catalog, BUFFER_ITEMS(&found, struct inlining), BUFFER_COUNT(&found, struct inlining));
    buffer_free(&found);
    hash_table_free(&table);
    free(names);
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
