/* An executable or library that thaw-cc linked becomes a thaw_module when the API first meets it, and then stays. */
#ifndef THAW_LOADER_MODULE_LINKED_MODULE_H
#define THAW_LOADER_MODULE_LINKED_MODULE_H

#include "loader/module/module.h"

struct linked_mapping {
    struct linked_mapping *next;
    struct piece *piece; /* stands for the table that the link step made */
    struct space *space;
    void *handle;
    bool is_program;      /* and not a library */
    struct buffer mapped; /* the bodies that run from the file's pages, by address */
};

static inline bool is_linked_piece(const struct piece *piece) {
    return piece->module->linked && piece->module->linked->piece == piece;
}

/* Not under the loader's lock. The first does nothing unless `address` is the stub of a linked module's method. */
int register_linked_owner(const void *address);
int register_all_linked(void);
void *linked_symbol(const struct linked_mapping *linked, const char *name);

/* Signal-safe. NULL for a linked module that has not been registered. */
struct piece *piece_of(const struct method_info *info);
/* Signal-safe. For such a module. */
const char *linked_method_name(const struct method_info *info);

/* Signal-safe. Like pager_method_at(), for the mapped bodies of registered modules. */
struct method *mapped_method_at(uintptr_t pc, uintptr_t *code_start);

#endif
