/*
 * Registers an executable or library that thaw-cc linked as a thaw_module, when the API is first given one of its
 * methods. It is never unloaded afterwards. Programs that do not use the API pay nothing for this.
 */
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

/* Not under the loader's lock. The first registers the linked module that has a stub at `address`, if any. */
int register_linked_owner(const void *address);
int register_all_linked(void);
void *linked_symbol(const struct linked_mapping *linked, const char *name);

/* Signal-safe. Returns the method's piece, or NULL in a linked module that is not registered. */
struct piece *piece_of(const struct method_info *info);
/* Signal-safe. Like pager_method_at(), for the mapped bodies of registered modules. */
struct method *mapped_method_at(uintptr_t pc, uintptr_t *code_start);

#endif
