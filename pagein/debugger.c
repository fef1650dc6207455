#include "pagein/debugger.h"

#include "pagein/cells.h"
#include "pagein/linked.h"
#include "pagein/page_in.h"
#include "pagein/store.h"

const struct debug_tools *debug_tools;
struct jit_descriptor jit_descriptor = {.version = 1};

/* The debugger stops here, and reads the descriptor. */
__attribute__((noinline)) void notify_debugger(void) {
    __asm__ volatile("" ::: "memory");
}

/* Thaw's script for gdb stops here, and looks at the modules again. */
void notify_script(void) PAGER_API(module_settled);
__attribute__((noinline)) void notify_script(void) {
    __asm__ volatile("nop" ::: "memory");
}

void debugger_settle(struct module *module) {
    if (module->is_settled || !debugger_is_attached())
        return;
    module->is_settled = true;
    for (struct entry *entry = module->table; entry < module->table + module->method_count; entry++) {
        struct method *method = linked_method(module, entry);
        if (!method || method->record.kind == RECORD_NONE || method->record.kind == RECORD_BORROWED)
            continue;
        /* The policy has no say, and a full zone only leaves the body out. */
        page_in_step(&(struct page_in){.progress = ZONE_EMPTIED}, method);
        /* Its calls are no longer seen, so it has to count as having run. */
        method->ever_ran = true;
    }
    if (debug_tools)
        debug_tools->note_settled();
    notify_script();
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
