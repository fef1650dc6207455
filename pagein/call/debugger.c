#include "pagein/call/debugger.h"

#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/marks.h"
#include "pagein/call/page_in.h"
#include "pagein/zone/store.h"

#include <signal.h>

const struct debug_tools *debug_tools;
const struct ledger_hooks *ledger_hooks;
bool keeps_ledger;
struct jit_descriptor jit_descriptor = {.version = 1};

/* The debugger stops here, and reads the descriptor. */
__attribute__((noinline)) void jit_breakpoint(void) {
    __asm__ volatile("" ::: "memory");
}

/* Thaw's script for gdb stops here: when a table has been settled, and before one goes. */
void script_breakpoint(const struct table *leaving) PAGER_API(modules_changed);
__attribute__((noinline)) void script_breakpoint(const struct table *leaving) {
    __asm__ volatile("" ::"D"(leaving) : "memory");
}

/* A breakpoint that is hit while SIGTRAP is blocked would cost the program its handler for that signal. */
static void mask_traps(int how) {
    uint64_t trap = 1 << (SIGTRAP - 1);
    kernel(rt_sigprocmask, how, &trap, 0, sizeof trap);
}

void notify_debugger(void) {
    if (!debugger_is_attached())
        return;
    mask_traps(SIG_UNBLOCK);
    jit_breakpoint();
    mask_traps(SIG_BLOCK);
}

static void notify_script(const struct table *leaving) {
    mask_traps(SIG_UNBLOCK);
    script_breakpoint(leaving);
    mask_traps(SIG_BLOCK);
}

void debugger_settle(struct table *table) {
    if (table->is_settled || !debugger_is_attached())
        return;
    table->is_settled = true;
    for (struct entry *entry = table->entries; entry < table->entries + table->method_count; entry++) {
        struct method *method = linked_method(table, entry);
        if (!method || method->record.kind == RECORD_NONE || method->record.kind == RECORD_BORROWED)
            continue;
        /* The policy has no say, and a full zone only leaves the body out. */
        page_in_step(&(struct page_in){.progress = ZONE_EMPTIED}, method);
        /* Its calls are no longer seen, so it has to count as having run. */
        method_note_run(method);
    }
    if (keeps_ledger)
        ledger_hooks->announce();
    if (!table->is_shown)
        notify_script(NULL);
}

bool debugger_lend_body(struct method *method) {
    if (!pager.has_shown_modules || method->record.kind != RECORD_BORROWED)
        return false;
    const struct method *lender = heap_at(method->record.place);
    uint32_t size;
    if (!lender->block && lender->record.kind != RECORD_MAPPED)
        return false;
    method_publish(method, lender->block ? block_of(lender).start : store_mapped_body(lender, &size));
    return true;
}

void debugger_hide_table(struct table *table) {
    if (table->is_shown)
        debug_tools->hide_table(table);
    else if (debugger_is_attached())
        notify_script(table);
}
