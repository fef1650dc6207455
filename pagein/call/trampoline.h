/* What trampoline.S shares with C. */
#ifndef THAW_PAGEIN_CALL_TRAMPOLINE_H
#define THAW_PAGEIN_CALL_TRAMPOLINE_H

/* Lies on the stack of a thread that is in the trampoline, this far below the stub that it came from. A scan needs it
 * to tell that return address from a mere function pointer, which has the same value. */
#define TRANSIT_MARK (-0x54484157)
#define TRANSIT_MARK_DISTANCE 16

/* The caller's callee-saved registers begin this far below the stub. */
#define SAVED_REGISTERS_DISTANCE 56

#ifndef __ASSEMBLER__
#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

/* Which registers the trampoline saves, as XSAVE names them, and in how many bytes. A mask of 0 means FXSAVE. */
extern uint32_t vector_state_mask, vector_state_size;

void trampoline(void) PAGER_API(trampoline);

static inline struct span trampoline_span(void) {
    extern const char trampoline_end[] __attribute__((visibility("hidden")));
    return (struct span){(uintptr_t)trampoline, (uintptr_t)trampoline_end};
}

/* `return_slot` holds the stub. Returns the method if it has no body, so that handle_miss() must follow. */
struct method *handle_armed_call(uintptr_t *return_slot);
void handle_miss(struct method *method, uintptr_t *return_slot);
#endif

#endif
