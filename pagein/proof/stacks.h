/* Which memory holds a thread's frames, and the fiber stacks that the host has registered. Needs the lock. */
#ifndef THAW_PAGEIN_PROOF_STACKS_H
#define THAW_PAGEIN_PROOF_STACKS_H

#include "pagein/proof/scan.h"

/* A thread's own stack. Starts as {0}, and is looked up when first needed. */
struct home {
    uintptr_t robust_list;  /* tells a new thread from an old one with the same id */
    struct span span;       /* empty for a thread that glibc did not make */
    uintptr_t lowest_frame; /* as of the last scan; 0 if the thread was on another stack, or its place is hidden */
};

/* Remembers the calling thread, if it is the one that runs on the process's first stack. Needs no lock. */
void stacks_note_first_thread(void);

/* Lets the next scans read the mappings again, once, if they meet a stack that they do not know. */
void stacks_expect_changes(void);

/* Scans the frames of a thread that is stopped at `sp`, or anywhere if that is 0. Failure shows in the reader. */
void stacks_scan_thread(struct stack_scan *scan, struct home *home, uintptr_t robust_list, uintptr_t sp);

/* If `slot` lies in a stack that glibc made for a thread, live or not: gives its start and its control block. */
bool stacks_find_owner(uintptr_t slot, uintptr_t *start, struct span *control_block);

/* A size of 0 removes the stack at `base`. Returns a THAW_E* code. */
int stacks_register(uintptr_t base, size_t size);
bool stacks_are_registered(void);
/* Needs private descriptors. */
bool stacks_scan_registered(void);

#endif
