/*
 * Tells which body a word on a stack or in a register leads to. The scan is conservative: a word that could be a return
 * address, or any other place at which a thread or a fiber will resume, counts as one. Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_SCAN_H
#define THAW_PAGEIN_PROOF_SCAN_H

#include "pagein/proof/pages.h"
#include "pagein/state.h"

/* The segment registers of 64-bit code, as the kernel saves them in a signal frame and nothing else does. */
#define SIGNAL_FRAME_MARK UINT64_C(0x002b000000000033)

/* Takes the method's body and module out of the proof under way, so that only a later proof can free them. */
void keep_method(struct method *method);

/* The method whose block holds `pc`, or whose stub it is in; NULL if there is none. Any address is safe. */
struct method *method_at_pc(uintptr_t pc);

/* An address for which method_at_pc() gives the method. */
static inline uintptr_t address_in(const struct method *method) {
    return method->block ? block_of(method).start : method->stub;
}

/* `thaw trace` replaces return addresses with detours, which lie here. */
struct span detour_span(void);
/* The return address that a detour stands for; any other word is returned as it is. */
uintptr_t undo_detour(uintptr_t word);

/* A mark is a fixed word that identifies a frame: SIGNAL_FRAME_MARK a signal frame, which has the interrupted PC, and
 * TRANSIT_MARK the trampoline's, which has the stub. This is what such a frame leads to. */
struct marked_frame {
    struct method *methods[4]; /* some or all may be NULL */
    uintptr_t interrupted_sp;  /* if a signal moved the thread from there to the stack with the mark; else 0 */
};

/* False if `word`, which lies at `slot`, is no mark. Sets `reader->failed` if the frame cannot be read. */
bool read_marked_frame(struct page_reader *reader, uintptr_t slot, uint64_t word, struct marked_frame *out);

/* A scan of words that are known to be a thread's frames or registers. Start it with stack_scan(). */
struct stack_scan {
    struct page_reader reader;
    uintptr_t interrupted_sp; /* of the last signal frame that had one */
    bool saw_return_probe;    /* the kernel holds a return address, and shows only its own in its place */
};

/* `is_frozen` says that the thread is in the pager, so that its stack cannot go away and may be read in place. */
struct stack_scan stack_scan(bool is_frozen);
/* Keeps whatever one word, from a register or a frame, points into. */
void scan_register(struct stack_scan *scan, uintptr_t word);

/* Keeps the bodies with a `syscall` instruction, in which a blocked thread whose PC is hidden could be. It has
 * been blocked since `epoch`, so it is in no module that was loaded later. */
void keep_system_callers(uint64_t epoch);

#endif
