/*
 * Keeps modules alive, and frees them. A *claim* keeps a module alive, and is a hold or an edge. A *hold* comes from
 * outside any module: the open handle, a cell in the host's memory, a pending thread-exit handler. An *edge* comes from
 * another module, its *user*: an import, a replacement or a cell.
 */
#ifndef THAW_LOADER_MODULE_LIFETIME_H
#define THAW_LOADER_MODULE_LIFETIME_H

#include "loader/module/module.h"

/* Under the loader's lock. */
void module_hold(struct thaw_module *module);
void module_release(struct thaw_module *module);

/* The same for callers that do not hold the lock. */
void lock_and_hold(struct thaw_module *module);
void lock_and_release(struct thaw_module *module);

/* Under the lock. Claims are counted. A NULL `user` makes a hold, and a NULL `used` does nothing. */
int module_use(struct thaw_module *user, struct thaw_module *used);
void module_stop_using(struct thaw_module *user, struct thaw_module *used);

/* Under the lock. Closes the module's handle, and removes its names from the global scope. */
void module_unload(struct thaw_module *module);

void retire_unreachable(void);

/* Not under the lock. These free the modules that the pager proves idle; see pager_collect() for `frame`. */
void collect_modules(enum collect_scope scope, const void *frame);
/* Does a bounded amount of work, and leaves it to the pager whether a proof is worth its cost yet. */
void collect_after_unload(const void *frame);

/* Not under the lock. Frees what a failed load left, and runs no callback. */
void free_codeless_modules(void);

#endif
