/* Methods' states: making and finding them. Needs the lock, except where a comment says otherwise. */
#ifndef THAW_PAGEIN_CALL_METHOD_H
#define THAW_PAGEIN_CALL_METHOD_H

#include "pagein/state.h"

/* `stub` is 0 for pinned code. NULL if memory ran out. */
struct method *method_create(struct table *table, uint32_t index, uintptr_t stub, struct record_ref record);

/* Frees the states of all of a table's methods. Touches neither its entries nor its zone. */
void methods_forget(struct table *table);

/* The entry that `stub` jumps through, if it is a stub of a table that the pager knows; any address is safe.
 * `*linked` is the table if it is a linked module's, and else NULL. */
struct entry *entry_of_stub(uintptr_t stub, struct table **linked);

/* NULL while an entry of a linked module is as it was in the file. */
static inline struct method *method_of_entry(const struct entry *entry) {
    return entry->arg & 1 ? NULL : heap_at((heap_ref)entry->arg);
}

/* The method whose block holds `address`, or NULL. Takes no lock. */
struct method *method_in_zone(const struct space *space, uintptr_t address);

/* Walks a zone from the top down; `*cursor` starts as 0. The caller may free or move the body that it is given. */
struct method *next_resident_method(const struct space *space, uintptr_t *cursor);

#define FOR_EACH_RESIDENT_METHOD(method, space)                                                                        \
    for (uintptr_t cursor = 0; ((method) = next_resident_method(space, &cursor));)

#define FOR_EACH_OPEN_SPACE(space)                                                                                     \
    for (struct space * (space) = spaces; (space); (space) = (space)->next)                                            \
        if ((space)->state == SPACE_OPEN)

#endif
