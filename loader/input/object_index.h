/* Where in an object each method and variable of its unit lies. */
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

struct anatomy {
    const struct unit *unit;
    const struct object_section *description; /* UNIT_SECTION */
    struct method_parts *methods;
    struct variable_parts *variables;
};

/* The object has one unit. Free `out` also after a failure. */
int anatomy_read(const struct object *object, struct anatomy *out);
void anatomy_free(struct anatomy *anatomy);

#endif
