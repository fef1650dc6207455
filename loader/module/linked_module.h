/* An executable or library that thaw-cc linked becomes a thaw_module when the API first meets it, and then stays. */
#ifndef THAW_LOADER_MODULE_LINKED_MODULE_H
#define THAW_LOADER_MODULE_LINKED_MODULE_H

#include "loader/module/module.h"

struct adoption {
    struct adoption *next;
    struct piece *piece; /* stands for the table that the link step made */
    struct space *space;
    void *handle;
    bool is_program;      /* and not a library */
    struct buffer mapped; /* the bodies that run from the file's pages, by address */
};

static inline bool is_adopted(const struct piece *piece) {
    return piece->module->linked && piece->module->linked->piece == piece;
}

/* Not under the loader's lock. The first does nothing unless `address` is the stub of a linked module's method. */
int adopt_owner(const void *address);
int adopt_all(void);
void *adopted_symbol(const struct adoption *adoption, const char *name);

/* Signal-safe. NULL for a linked module that has not been adopted. */
struct piece *piece_of(const struct method_info *info);
/* Signal-safe. For such a module. */
const char *linked_method_name(const struct method_info *info);

/* Signal-safe. Like pager_method_at(), for the mapped bodies of adopted modules. */
struct method *mapped_method_at(uintptr_t pc, uintptr_t *code_start);

#endif
