/*
 * Wakes the dormant methods of a packed module: those that are packed, and that no mapped code calls. Such a method has
 * a null entry, which ld.so has not touched, and a closed stub, which leads to the trampoline without the entry.
 *
 * Nothing jumps through a null entry, because of two rules. A body's entries are filled before the body is written, and
 * the entries of a page of stubs are filled before one of those stubs opens. Needs the lock.
 */
#ifndef THAW_PAGEIN_CALL_DORMANT_H
#define THAW_PAGEIN_CALL_DORMANT_H

#include "pagein/state.h"

static inline bool has_dormant_methods(const struct linked_header *header) {
    return header && header->version >= 2 && header->open_stubs.size;
}

/* Arms the entry whose `target` lies at this address, if it is null. Any other address is ignored. */
void dormant_fill(struct table *table, uintptr_t address);

/* Does nothing if the stub is open, and leaves it closed while it has a breakpoint. False if there is no way to change
 * code. */
bool dormant_open(struct table *table, uintptr_t stub);

#endif
