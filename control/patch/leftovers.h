/*
 * Reverted patches that cannot be freed, since pointers to their functions, variables or strings may be anywhere. If
 * the same patch comes again it is put back in force, so that repeating a patch and its revert takes no more memory.
 */
#ifndef THAW_CONTROL_PATCH_LEFTOVERS_H
#define THAW_CONTROL_PATCH_LEFTOVERS_H

#include "control/patch/patch.h"

/* Takes a patch that has been withdrawn. */
void leftovers_add(struct patch *patch);

/* Removes and returns the patch that has the key, or NULL. */
struct patch *leftovers_take(uint64_t key);

#endif
