/* ORC's symbol string pool: one counted copy of each name, so that names compare as pointers. Sessions share it. */
#ifndef THAW_ORC_NAMES_H
#define THAW_ORC_NAMES_H

#include "base/buffer.h"
#include "base/hash_table.h"
#include "orc/handles.h"

#include <stdatomic.h>

struct name {
    struct hash_link link;
    atomic_long references;
    char text[];
};

/* Returns a new reference. */
struct name *name_intern(const char *text);

static inline struct name *name_retain(struct name *name) {
    name->references++;
    return name;
}

static inline void name_release(struct name *name) {
    name->references--;
}

/* Frees the names that have no reference. */
void names_sweep(void);

/* Adds a name to a list with commas, for a message. */
void name_list(struct buffer *list, const struct name *name);

#endif
