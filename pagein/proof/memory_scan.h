/*
 * The scan of all memory, which finds the frames that are on no thread's stack. Nothing tells that a program has
 * fibers: ten lines of assembly make one, and its stack may lie anywhere, or be copied there. So every page that the
 * program has touched is taken for a stack. Needs the lock, private descriptors, and freshly read mappings.
 */
#ifndef THAW_PAGEIN_PROOF_MEMORY_SCAN_H
#define THAW_PAGEIN_PROOF_MEMORY_SCAN_H

#include "pagein/proof/scan.h"
#include "pagein/proof/threads.h"

struct memory_scan {
    struct page_reader reader; /* set its limit and its flags, and leave the rest zero */
    /* Whether to spend a second pass on telling the stale words below a stack pointer from parked frames. */
    bool is_precise;
    const struct caller *caller;
    /* Whether to read a mapping; NULL for all. */
    bool (*includes)(const struct mapping *mapping);
    /* Told of each method that is seen, if it is not NULL. With a `tid` of 0 the method has been kept. Otherwise it was
     * seen only below that thread's stack pointer, and is to be kept if the thread has run since its check. */
    void (*report)(const struct method *method, int tid);
};

/* Keeps the methods that await a proof and are seen in `span`. False if some of it could not be read. */
bool scan_memory(struct memory_scan *scan, struct span span);

#define ALL_MEMORY ((struct span){0, UINTPTR_MAX})

#endif
