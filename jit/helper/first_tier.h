/* Gives the first tier to Thaw's own code generator, and to LLVM only the functions that it declines. */
#ifndef THAW_JIT_HELPER_FIRST_TIER_H
#define THAW_JIT_HELPER_FIRST_TIER_H

#include "jit/compile/recompile.h"

/* As compile_batch(), which it calls for the other tiers. */
int compile_next_batch(struct compiler *compiler, struct unit_ir *ir, struct order *order, struct buffer *parcel);

#endif
