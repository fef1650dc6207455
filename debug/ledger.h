/*
 * The ledger: an ELF symbol file in memory that always names what is in the zones. It is on gdb's JIT list, where a
 * debugger finds it when it opens a core file or attaches; its changes are not reported one by one. It is how a stock
 * gdb gets a backtrace from a process that no debugger was watching. It takes about 200 bytes for each resident body,
 * so only a process that may dump core keeps it.
 * Freestanding; needs the pager's lock.
 */
#ifndef THAW_DEBUG_LEDGER_H
#define THAW_DEBUG_LEDGER_H

#include "debug/inferior.h"

/* Call it once, before the others. */
void ledger_start(const struct debug_runtime *runtime);

void ledger_note_body(const struct method *method, bool is_there);

/* Makes an attached debugger read the ledger again. */
void ledger_announce(void);

#endif
