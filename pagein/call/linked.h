/* Executables and shared libraries that ld.so has mapped. Needs the lock, except for the two entry points. */
#ifndef THAW_PAGEIN_CALL_LINKED_H
#define THAW_PAGEIN_CALL_LINKED_H

#include "pagein/state.h"

/* A linked module's first constructor and last destructor call these. */
void attach_module(struct linked_header *header) PAGER_API(attach);
void detach_module(struct linked_header *header) PAGER_API(detach);

static inline struct span linked_span(const struct linked_header *header, struct extent extent) {
    uintptr_t start = (uintptr_t)header + (uintptr_t)(intptr_t)extent.offset;
    return (struct span){start, start + extent.size};
}

/* Attaches the module unless that is done. A module that cannot be attached cannot run, and ends the process. */
struct table *linked_attach(struct linked_header *header);

/* From now on the module may be unmapped at any moment, so only its own calls touch it. */
void linked_detach(struct table *table);

/* Frees the states of the detached modules that are gone. At exit they stay mapped, and may still be called. */
void linked_forget_unmapped(void);

/* Arms the mapped methods if the options need to see their calls. */
void linked_apply_options(struct table *table);

struct table *linked_table_with_stub(uintptr_t stub);
uintptr_t linked_stub(const struct table *table, const struct entry *entry);
struct record_ref linked_record(const struct entry *entry);

/* The state of an entry's method, made on first use. NULL if memory ran out. */
struct method *linked_method(struct table *table, struct entry *entry);

int linked_open_space(struct table *table);

/* The kernel maps a file 64 KiB at a time, so reading a few records would soon make the whole store resident. Dropping
 * its pages after every page-in doubles their cost; so reads are noted, and pages go back in batches. */
void linked_note_read(struct table *table, uintptr_t address);
void linked_drop_file_pages(struct table *table, bool only_if_many);

/* `header` is NULL for a record in memory. */
_Noreturn void linked_die_of_damage(const struct linked_header *header);

#endif
