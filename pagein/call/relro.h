/*
 * Keeps the table of a module that was linked with `-z relro -z now` read-only, as its GOT is. A job makes the table
 * writable at its first store, and read-only again at its end. Eviction changes entries all the time, so while that is
 * on, a table stays writable. Needs the lock, except for the entry point.
 */
#ifndef THAW_PAGEIN_CALL_RELRO_H
#define THAW_PAGEIN_CALL_RELRO_H

#include "pagein/state.h"

/* The constructor in aotc/link/relro.S calls this. The table has its pages to itself. */
void protect_table(const struct entry *entries) PAGER_API(protect_table);

/* Returns whether the entries can be written directly now. */
bool relro_lift(struct table *table);

/* The one way to change a word of an entry. It has release order, so a call through it finds the body written. */
void entry_store(struct table *table, uintptr_t *word, uintptr_t value);

/* At the end of each job. */
void relro_restore(void);

#endif
