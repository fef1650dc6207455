/* A call has reached the trampoline. Compiled with -mgeneral-regs-only: the caller's vector registers are live. */
#include "pagein/call/dormant.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/call/marks.h"
#include "pagein/call/method.h"
#include "pagein/call/page_in.h"
#include "pagein/call/trampoline.h"
#include "pagein/evict/collect.h"
#include "pagein/proof/scan.h"
#include "pagein/sys/text.h"
#include "pagein/zone/writer.h"

#include <thaw/thaw.h>

struct armed_call {
    struct page_in page_in;
    const uintptr_t *return_slot;
    struct method *missed;
};

static struct linked_header *header_behind(const uint8_t *stub) {
    const uint8_t *field = stub + (int32_t)load32(stub - 4) + THUNK_HEADER_OFFSET;
    return (struct linked_header *)(field + (int32_t)load32(field));
}

static _Noreturn void give_up(int status) {
    die("cannot page in a method: ", status == THAW_EUNSUPPORTED ? NO_WRITER_TEXT
                                     : status == THAW_ELIMIT     ? "its zone is full of code that is in use; load less"
                                     : status == THAW_EFORMAT    ? "its module's unwind table is damaged; reinstall it"
                                                                 : "out of memory");
}

static struct method *method_behind(uintptr_t stub) {
    const uint8_t *bytes = (const uint8_t *)stub;
    /* The call goes on through the stub. */
    if (stub_is_closed(bytes) && !dormant_open(linked_attach(header_behind(bytes)), stub))
        give_up(THAW_EUNSUPPORTED);
    struct entry *entry = (struct entry *)stub_entry_address(bytes, stub);
    struct method *method = method_of_entry(entry);
    if (method)
        return method;
    struct table *table = linked_attach(header_behind(bytes));
    if (linked_stub(table, entry) != stub)
        linked_die_of_damage(table->header);
    return linked_method(table, entry);
}

static int64_t armed_call_step(void *job) {
    struct armed_call *call = job;
    struct method *method = method_behind(*call->return_slot);
    if (!method)
        give_up(THAW_ENOMEM);
    int64_t wait = collect_attend(&call->page_in.caller);
    if (wait)
        return wait;
    keep_method(method);
    debugger_settle(table_of(method));
    if (method->redirect /* since the call began */ || debugger_lend_body(method))
        return 0;
    if (method->record.kind == RECORD_NONE) {
        call->missed = method;
        return 0;
    }
    pager.stats.touches += method->block != 0;
    if ((wait = page_in_step(&call->page_in, method)))
        return wait;
    if (call->page_in.status)
        give_up(call->page_in.status);
    method_note_run(method);
    method->was_called = true;
    method->body_ran = method->block != 0;
    method->idle_ticks = 0;
    return 0;
}

struct method *handle_armed_call(uintptr_t *return_slot) {
    struct armed_call call = {.page_in.caller.sp = (uintptr_t)return_slot - SAVED_REGISTERS_DISTANCE,
                              .return_slot = return_slot};
    run_locked_from_any_task(armed_call_step, &call);
    /* Only a breakpoint keeps a stub closed, and no body is freed while a debugger is attached. */
    const uint8_t *stub = (const uint8_t *)*return_slot;
    if (stub_is_closed(stub))
        *return_slot = ((const struct entry *)stub_entry_address(stub, *return_slot))->target;
    return call.missed;
}

void handle_miss(struct method *method, uintptr_t *return_slot) {
    const struct table *table = table_of(method);
    void *target = table->hooks->miss ? table->hooks->miss(table->user, method) : NULL;
    if (!target)
        die("a method was called that is declared and has no body; define it, or let its callback return code to run");
    *return_slot = (uintptr_t)target;
}
