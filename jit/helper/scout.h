/*
 * A program that starts from IR waits for one first call after another, and leaves the other cores idle. A scout is a
 * fork of the helper that uses one of them, at the lowest priority, to compile what may be called soon. Its parcels
 * stay with the helper until a first call asks for them, so a wrong guess costs the program and the cache nothing, not
 * even if it crashes the scout.
 */
#ifndef THAW_JIT_HELPER_SCOUT_H
#define THAW_JIT_HELPER_SCOUT_H

#include "jit/compile/recompile.h"

struct scout;

/* Starts a scout for the unit of a first-tier order. Returns NULL if one would not pay, or cannot be started. */
struct scout *scout_start(struct compiler *compiler, struct unit_ir *ir, const struct order *order);
/* Accepts NULL. */
void scout_stop(struct scout *scout);

/* Tells the scout that the order's method has been called. Returns its parcel, which lasts as long as the scout. Or
 * returns NULL, and sets the order's claims, so that helper and scout do not compile the same callees. */
const uint8_t *scout_ask(struct scout *scout, struct order *order, size_t *size);

#endif
