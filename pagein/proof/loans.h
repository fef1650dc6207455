/*
 * Data that an unloaded module has lent. A tail call such as `return use(name)` leaves no return address in the module,
 * so a word on a thread's stack that points into its variables or constants keeps it too. A word elsewhere does not: a
 * host may hold such pointers until it is told that the module is freed. Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_LOANS_H
#define THAW_PAGEIN_PROOF_LOANS_H

#include "pagein/sys/list.h"

/* For each word of a thread's frames. False if memory ran out. */
bool loans_note(uintptr_t word);

/* Keeps the retired modules that the noted words point into. */
void loans_keep_lenders(void);

void loans_clear(void);
void loans_forget_after_fork(void);

#endif
