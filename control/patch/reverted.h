/*
 * Reverted patches that cannot be freed, since pointers to their functions, variables or strings may be anywhere. If
 * the same patch comes again it is put back in force, so that repeating a patch and its revert takes no more memory.
 */
#ifndef THAW_CONTROL_PATCH_REVERTED_H
#define THAW_CONTROL_PATCH_REVERTED_H

#include "control/patch/patch.h"

/* Takes a patch that has been withdrawn. */
void reverted_add(struct patch *patch);

/* Removes and returns the patch that has the key, or NULL. */
struct patch *reverted_take(uint64_t key);

#endif
