/*
 * Pointing entries somewhere. A cell is any pointer that mirrors a method's entry: a vtable slot, or the entry of a
 * method that is redirected to it. So one mechanism gives replacement and linked cells, and neither costs a jump.
 * Needs the lock.
 */
#ifndef THAW_PAGEIN_CALL_CELLS_H
#define THAW_PAGEIN_CALL_CELLS_H

#include "pagein/state.h"

/* Sends the next call through the trampoline, which makes the body unreachable. Leaves a held method alone. */
void method_arm(struct method *method);
/* The same even if it is held, for a method that is about to lose its body. */
void method_force_arm(struct method *method);

/* Points the entry, and all that follows it, at a body. */
void method_publish(struct method *method, uintptr_t target);

/* To `leader` if there is one, and else to `target`. False if memory ran out. */
bool method_redirect(struct method *method, struct method *leader, uintptr_t target);

/* Leaves the method armed. */
void method_end_redirect(struct method *method);

/* The method that it follows, or NULL. Takes no lock. */
struct method *method_leader(const struct method *method);

/* Keeps a redirect in force by way of the leader's stub, so that the entry is never written again. */
void method_stop_following(struct method *method);

/* NULL unlinks. False if memory ran out. */
bool cell_link(uintptr_t *address, struct method *leader);

/* Before a method's state is freed. Writes to no cell: their memory may be gone. */
void cells_forget_method(struct method *method);

#endif
