/*
 * A piece's catalog keeps what the API needs once the objects are freed: the methods' names, where each was inlined,
 * the addresses of pinned code, and stack maps. It does not change after the load.
 */
#ifndef THAW_LOADER_MODULE_CATALOG_H
#define THAW_LOADER_MODULE_CATALOG_H

#include "format/unit.h"

struct catalog_method {
    const char *name;
    uint32_t first_inliner, inliner_count; /* the methods that it was inlined or folded into: see catalog_inliner() */
    uint8_t opt_level;                     /* as in thaw_method_info */
    uint8_t pin;                           /* enum pin_reason */
};

struct catalog {
    struct catalog_tables *tables; /* NULL in most small modules */
    uint32_t method_count, pinned_count;
    struct catalog_method methods[]; /* those of the table, then the pinned ones by address */
};

struct code_span {
    uintptr_t address;
    size_t size;
};

struct catalog_tables {
    uint32_t *inliners;
    struct code_span *pinned;
    struct buffer stack_maps; /* of struct stack_map, sorted */
};

struct catalog_source {
    const char *name;
    const struct unit *unit;          /* NULL for a declared method or one in assembly */
    const struct unit_method *method; /* likewise */
    struct code_span pinned;
    enum pin_reason pin;
};

/* The pinned sources follow the `method_count` others, sorted by address. */
int catalog_create(const struct catalog_source *sources, uint32_t method_count, uint32_t pinned_count,
                   struct catalog **out);
void catalog_free(struct catalog *catalog);

int catalog_add_inlining(struct catalog *catalog, const struct catalog_source *sources, const struct unit_list *lists,
                         size_t list_count);
/* `bytes` are LLVM's stack maps, relocated. They are borrowed. */
int catalog_add_stack_maps(struct catalog *catalog, const char *file, const uint8_t *bytes, size_t size);

/* The rest is signal-safe. */

uint32_t catalog_inliner(const struct catalog *catalog, const struct catalog_method *method, uint32_t which);

/* `index` counts all methods. */
struct code_span catalog_pinned_span(const struct catalog *catalog, uint32_t index);
/* The index of the pinned method that holds `pc`, or UINT32_MAX. */
uint32_t catalog_pinned_at(const struct catalog *catalog, uintptr_t pc);

struct stack_map {
    uintptr_t function;
    size_t offset;
    const void *record;
    uint64_t frame_size;
};

const struct stack_map *catalog_stack_map(const struct catalog *catalog, uintptr_t function, size_t offset);

#endif
