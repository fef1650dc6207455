/*
 * What a word of memory says of the bodies. The scan is conservative: a word that could be a place where a thread or a
 * fiber will go on counts as one. Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_SCAN_H
#define THAW_PAGEIN_PROOF_SCAN_H

#include "pagein/proof/pages.h"
#include "pagein/state.h"

/* The segment registers of 64-bit code, as the kernel saves them in a signal frame and nothing else does. */
#define SIGNAL_FRAME_MARK UINT64_C(0x002b000000000033)

/* Starts the proof of a method's body and module again, for a thread that is running it or is about to. */
void keep_method(struct method *method);

/* The method whose block holds `pc`, or whose stub it is in; NULL if there is none. Any address is safe. */
struct method *method_at_pc(uintptr_t pc);

/* `thaw trace` replaces return addresses with detours, which lie here. */
struct span detour_span(void);
/* The return address that a detour stands for; any other word is returned as it is. */
uintptr_t undo_detour(uintptr_t word);

/* What a mark on a stack leads to. A signal frame has the interrupted PC, and the trampoline's mark has its stub. */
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

struct stack_scan stack_scan(bool is_frozen);
void scan_register(struct stack_scan *scan, uintptr_t word);

/* Keeps the bodies with a `syscall` instruction, in which a blocked thread whose PC is hidden could be. It has
 * been blocked since `epoch`, so it is in no module that was loaded later. */
void keep_system_callers(uint64_t epoch);

#endif
