/*
 * What keeps a module alive, and how it goes. A hold is a claim from outside: the open handle, a cell in the host's
 * memory, a pending thread-exit handler. An edge is one module's claim on another: an import, a replacement or a cell.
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

/* Claims nest. A NULL `user` makes a hold, and a NULL `used` makes nothing. */
int module_use(struct thaw_module *user, struct thaw_module *used);
void module_stop_using(struct thaw_module *user, struct thaw_module *used);

/* Gives up the open handle. */
void module_unload(struct thaw_module *module);

void retire_unreachable(void);

/* Not under the lock. These free the modules that the pager proves idle; see pager_collect() for `frame`. */
void collect_modules(enum collect_scope scope, const void *frame);
/* Does a bounded amount of work, and leaves it to the pager whether a proof is worth its cost yet. */
void collect_after_unload(const void *frame);

/* Not under the lock. Frees what a failed load left, and runs no callback. */
void free_codeless_modules(void);

#endif
