/* The names that pieces define: in their module's scope and, if that is global, in the global one. */
#ifndef THAW_LOADER_MODULE_NAMES_H
#define THAW_LOADER_MODULE_NAMES_H

#include "base/hash_table.h"
#include "loader/module/module.h"

struct export {
    struct hash_link in_module, in_global;
    struct piece *piece;
    const char *name;
    uintptr_t address; /* of a thread-local variable, its offset in the piece's template */
    uint32_t size;
    /* In the global scope's definition, counts the open global modules that define the name. The definition stays in
     * the scope until the last of them is closed, and each of them has an edge to the defining module. */
    uint32_t definer_count : 25;
    bool is_thread_local : 1, is_weak : 1, is_hidden : 1;
    bool is_forwarded : 1; /* another thread-local definition won, and `address` points to its export */
    bool is_shareable : 1; /* weak, and in use only because the global scope had no other at link time */
    bool is_in_module : 1, is_definer : 1;
};

struct exports {
    size_t count;
    struct export items[];
};

/* Gives the piece a copy of the exports and their names. */
int names_define(struct piece *piece, const struct export *exports, size_t count);

/* The rest is for use under the loader's lock. */

/* Adds the piece's names to its scopes. Two strong definitions are an error; otherwise the first stays. */
int names_publish(struct piece *piece);
void names_withdraw(struct piece *piece);
void names_leave_global_scope(struct thaw_module *module);

/* A NULL module is the global scope. NULL if the name is not there, or not yet for this thread. */
const struct export *names_find(const struct thaw_module *module, const char *name);
/* The global scope's definition, even if another thread has yet to finish loading it. */
const struct export *names_first_definition(const char *name);
/* Whether another thread has, since the piece was linked, published a weak definition that the piece must share. */
bool names_missed_definition(const struct piece *piece);

#endif
