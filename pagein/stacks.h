/* Which memory holds a thread's frames, and the fiber stacks that the host has registered. Needs the lock. */
#ifndef THAW_PAGEIN_STACKS_H
#define THAW_PAGEIN_STACKS_H

#include "pagein/kernel.h"

/* A thread's own stack. Starts as {0}, and is looked up when first needed. */
struct home {
    uintptr_t robust_list; /* tells a new thread from an old one with the same id */
    struct span span;
};

/* Remembers the calling thread, if it is the one that runs on the process's first stack. Needs no lock. */
void stacks_note_first_thread(void);

/* Scans all the frames of a thread that is stopped at `sp`. With `is_frozen` it cannot wake meanwhile. A thread that is
 * found on an unknown stack is a sign of switching. */
bool stacks_scan_thread(struct home *home, int tid, uintptr_t robust_list, uintptr_t sp, bool is_frozen);

/* A size of 0 removes the stack at `base`. Returns a THAW_E* code. */
int stacks_register(uintptr_t base, size_t size);
bool stacks_are_registered(void);
bool stacks_scan_registered(void);

#endif
