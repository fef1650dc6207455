/*
 * Bodies into and out of the zone. A block holds, in order: the code with its switch tables, the computed-goto tables,
 * the FDE, and the owner. Something always follows the code, so a return address after a final call is in the block.
 * Needs the lock.
 */
#ifndef THAW_PAGEIN_ZONE_BODY_H
#define THAW_PAGEIN_ZONE_BODY_H

#include "pagein/zone/store.h"

size_t body_block_size(const struct body_shape *shape);

/* Where the parts lie in a block at `address`, whose bytes are put together at `bytes`. */
struct body_place body_place_at(const struct body_shape *shape, uintptr_t address, uint8_t *bytes);

/* Writes the body to the lowest room in the zone, and leaves the entry alone. THAW_ELIMIT means that the zone is full,
 * and THAW_EUNSUPPORTED that code cannot be written. */
int body_install(struct method *method, const struct tokens *tokens);

/* A block of int3 for pinned code. Fails in the same ways. */
int body_reserve(struct method *method, size_t size, size_t alignment);

/* Both are for a body that is proved idle, and may decline. */
bool body_evict(struct method *method);
void body_move_down(struct method *method);

/* Frees the block of a method that will not be called again. */
void body_release(struct method *method);

/* Counts the block as gone, without touching the zone. */
void body_forget(struct method *method);

void body_set_unwanted(struct method *method, bool unwanted);

/* Gives a method that has no block this body: in the zone, or if `evicted` or the zone is full, in the store. */
int body_keep(struct method *method, const struct body_view *body, bool evicted);

/* New methods whose blocks can lie side by side, so that one system call writes them all. */
struct body_run {
    const struct method_plan *plans;
    const struct entry *entries;
    uint32_t count; /* 0 if the first has to go alone */
    struct span room;
};

/* Among the table's methods from `first` up to `end`. It holds until the zone changes. */
struct body_run body_find_run(struct table *table, const struct method_plan *plans, uint32_t first, uint32_t end);
int body_keep_run(struct space *space, const struct body_run *run);

#endif
