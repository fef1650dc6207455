/*
 * Runs a function where descriptors are safe to use: on a short-lived thread whose descriptor table starts empty and is
 * its own. The program can neither close nor reuse those descriptors, and no fork child inherits them.
 */
#ifndef THAW_PAGEIN_SYS_ISOLATED_H
#define THAW_PAGEIN_SYS_ISOLATED_H

#include "pagein/sys/kernel.h"

/* Needs the lock. The thread borrows the caller's stack, and is gone on return. False if `work` could not be run. */
bool run_isolated(void (*work)(void *context), void *context);

/* Gives the calling task a table of its own, in place of the one that it shares. */
bool leave_shared_descriptors(void);

#endif
