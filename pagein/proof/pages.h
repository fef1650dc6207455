/*
 * Reading the program's memory without changing it: no fault is raised, and no page that the program never touched is
 * brought in. Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_PAGES_H
#define THAW_PAGEIN_PROOF_PAGES_H

#include "pagein/sys/mappings.h"

struct page_reader {
    /* `words` hold what lies at `span`, and may be a copy. */
    void (*visit)(struct page_reader *reader, const uint64_t *words, struct span span);
    size_t byte_limit; /* reading fails past it; 0 for none */
    bool is_alone;     /* nothing can unmap the memory, so it may be read where it lies */
    bool is_copy;      /* this is a forked scan, which may change protections */

    size_t bytes_read;
    bool failed;
    int page_map; /* negative where the kernel refuses it */
};

bool may_hold_stack(const struct mapping *mapping);

/* Reads every readable page of the span. Opens no file. */
void pages_read(struct page_reader *reader, struct span span);

/* These need private descriptors. Beginning reads the mappings again if it needs their details. */
void pages_begin(struct page_reader *reader);
/* Reads the pages of the span that the program has written, or that it shares and may have written. */
void pages_read_touched(struct page_reader *reader, struct span span);
/* Returns whether all that mattered was read. */
bool pages_end(struct page_reader *reader);

#endif
