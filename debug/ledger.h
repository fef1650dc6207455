/*
 * A symbol file that always names what is in the zones, and is never announced: a debugger finds it when it opens a
 * core file or attaches. It is how a stock gdb gets a backtrace from a process that no debugger was watching. It takes
 * about 200 bytes for each resident body, so only a process that may dump core keeps it.
 * Freestanding; needs the pager's lock.
 */
#ifndef THAW_DEBUG_LEDGER_H
#define THAW_DEBUG_LEDGER_H

#include "debug/inferior.h"

void ledger_start(void);

/* These do nothing unless it was started. */
void ledger_add(const struct method *method);
void ledger_remove(const struct method *method);

/* Makes a debugger that is attached read it again. */
void ledger_announce(void);

#endif
