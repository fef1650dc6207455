/*
 * The conservative scan: any word that points into a block may be a return address, and starts that body's proof
 * again. Needs the lock. The functions return false when memory that matters cannot be read.
 */
#ifndef THAW_PAGEIN_SCAN_H
#define THAW_PAGEIN_SCAN_H

#include "pagein/kernel.h"

/* Starts as {0}, for one stack or mapping. */
struct scan {
    /* A signal can catch a thread on its way through a stub, so after this any stub counts as a return address. */
    bool saw_signal_frame;
    /* Where the thread was before a signal moved it to an alternate stack that holds the scanned words, or 0. */
    uintptr_t interrupted_sp;
};

void scan_word(uintptr_t word);

/* Keeps a method's body and module, for a thread that is running it or is about to. */
struct method;
void keep_method(struct method *method);

/* With `is_frozen` the memory cannot go away, and is read directly. */
bool scan_span(struct scan *scan, struct span span, bool is_frozen);

/* Scans from `sp` upwards until `interrupted_sp` is set, or it is clear that this is no signal stack. */
void scan_signal_stack(struct scan *scan, uintptr_t sp);

/* Skips pages that the process never touched or that cannot be read, neither of which can hold a stack. */
bool scan_touched_pages(struct span span);

bool scan_writable_memory(void);

#endif
