/*
 * The last resort for a thread that runs native code and never blocks: a signal whose handler enters the pager.
 *
 * It comes from a timer on the thread's own CPU clock, which the kernel fires only as the thread returns to user mode.
 * So it interrupts no system call. Its number is one that glibc keeps for setuid(): no program can block it, wait for
 * it or handle it, and glibc's own handler still gets the signals that are glibc's. Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_INTERRUPT_H
#define THAW_PAGEIN_PROOF_INTERRUPT_H

#include "pagein/sys/kernel.h"

/* Returns the timer's id plus one, or 0 if the thread cannot be interrupted safely. */
int interrupt_start(int tid);

/* Takes what interrupt_start() returned. */
void interrupt_end(int timer);

#endif
