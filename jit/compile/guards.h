/*
 * Undoing optimised code does not reach a call that is under way, and a loop there would run its inlined copy of a
 * replaced method for ever. So a call in a loop is inlined only behind a guard, which the runtime trips when it undoes
 * the code:
 *
 *     parcel_is_stale ? call through the table : inlined copy
 */
#ifndef THAW_JIT_COMPILE_GUARDS_H
#define THAW_JIT_COMPILE_GUARDS_H

#include "jit/compile/plan.h"

/* For a batch of the optimising tier that has its members and their weights. Sets `*is_guarded` if the code will read
 * the flag. False if memory ran out. */
bool guard_loops(const struct plan *plan, bool *is_guarded);

#endif
