/* Maps each method and variable of an object's unit to its symbol and sections, for joins and loaded units. */
#ifndef THAW_LOADER_INPUT_OBJECT_INDEX_H
#define THAW_LOADER_INPUT_OBJECT_INDEX_H

#include "format/object.h"

/* Indices in the object. 0 stands for a part that is missing: a pinned method has only a symbol and a body. */
struct method_parts {
    uint32_t symbol, stub, entry, body;
};

struct variable_parts {
    uint32_t symbol;
    int64_t addend;
};

struct object_index {
    const struct unit *unit;
    const struct object_section *description; /* UNIT_SECTION */
    struct method_parts *methods;
    struct variable_parts *variables;
};

/* The object has one unit. Free `out` also after a failure. */
int object_index_read(const struct object *object, struct object_index *out);
void object_index_free(struct object_index *object_index);

#endif
