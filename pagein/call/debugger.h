/*
 * The runtime's small part in debugging and profiling. All the rest is in debug/: the ledger, which is linked into the
 * runtime, and libthaw-debug.so, which is loaded only for a debugger or a profiler.
 *
 * A debugger plants its breakpoints in a body and remembers the bytes that they cover, so the body has to be there,
 * and stay. Under one, a table is therefore *settled*: all of its bodies are brought in, once, and described together.
 * Following each page-in instead would cost gdb a pass over all its symbol files every time.
 */
#ifndef THAW_PAGEIN_CALL_DEBUGGER_H
#define THAW_PAGEIN_CALL_DEBUGGER_H

#include "pagein/call/lock.h"

struct method;
struct table;

/* The layout is gdb's: see "JIT Compilation Interface" in its manual. */
struct jit_descriptor {
    uint32_t version, action;
    struct jit_entry *relevant, *first;
};

/* Changes whenever a structure does that debug/inferior.c reads, since that may be reading another build's core. */
enum { DEBUG_RUNTIME_VERSION = 4 };

/* What libthaw-debug.so needs of the runtime. It is not linked to it, because gdb loads it too. */
struct debug_runtime {
    uint64_t version; /* 0 until the runtime has started */
    struct pager *pager;
    struct area *heap;
    struct space **spaces;
    struct jit_descriptor *descriptor;
    void (*notify_debugger)(void);
    void (*run_locked)(job_step *step, void *job);
};

/* What it offers in return. */
struct debug_tools {
    /* These run under the lock, wherever page-in can. */
    void (*note_new_body)(const struct method *method);
    void (*hide_table)(struct table *table);
    /* These are ordinary code. */
    void (*show_table)(struct table *table);
    const char *(*set_perf_folder)(const char *folder);
};

/* NULL until it is loaded. */
extern const struct debug_tools *debug_tools;

/* See debug/ledger.h. */
struct ledger_hooks {
    void (*start)(const struct debug_runtime *runtime);
    void (*note_body)(const struct method *method, bool is_there);
    void (*announce)(void);
};

extern const struct ledger_hooks *ledger_hooks;
extern bool keeps_ledger;

extern struct jit_descriptor jit_descriptor __asm__("__jit_debug_descriptor") __attribute__((visibility("default")));
void jit_breakpoint(void) __asm__("__jit_debug_register_code") __attribute__((visibility("default")));

/* gdb and LLDB keep a breakpoint there. A tracer such as strace does not, and so changes nothing. */
static inline bool debugger_is_attached(void) {
    return *(const volatile uint8_t *)jit_breakpoint == 0xcc;
}

/* ---- Under the lock ---- */

/* Does nothing unless a debugger is attached. */
void debugger_settle(struct table *table);

/* Sends a method that borrows a body to the lender's own, if that will never move: a copy would lack debug information,
 * and hold the debugger's breakpoints. */
bool debugger_lend_body(struct method *method);

/* After the method has been given a block, or before it loses it. */
static inline void debugger_note_body(const struct method *method, bool is_there) {
    if (debug_tools && is_there)
        debug_tools->note_new_body(method);
    if (keeps_ledger)
        ledger_hooks->note_body(method, is_there);
}

/* Before the table's code goes. */
void debugger_hide_table(struct table *table);

/* After a change to the descriptor. */
void notify_debugger(void);

/* ---- Ordinary code, in debug_tools.c ---- */

void debugger_start(void);

/* Called before bodies first come into a zone, where a core file would have no names for them. */
void debugger_expect_zone(void);

/* THAW_PERF. Returns NULL, or what is wrong. */
const char *debugger_set_perf_folder(const char *folder);

#endif
