/* Offers the ledger to the runtime that it is linked into. See pagein/call/debugger.h. */
#include "debug/ledger.h"

/* Runs before the runtime's own constructor, which may want the ledger. */
__attribute__((constructor(101))) static void offer_ledger(void) {
    static const struct ledger_hooks hooks = {ledger_start, ledger_note_body, ledger_announce};
    ledger_hooks = &hooks;
}
