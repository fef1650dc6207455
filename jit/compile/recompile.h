/* Compiles some methods of a snapshot into a parcel, through the one pipeline. */
#ifndef THAW_JIT_COMPILE_RECOMPILE_H
#define THAW_JIT_COMPILE_RECOMPILE_H

#include "aotc/compile.h"
#include "jit/compile/order.h"

/* Profiling a module with less bitcode than this from its first call on costs less than a tier of its own. */
enum { SMALL_SNAPSHOT = 128 << 10 };

/* Whether the method's first tier counts all that the profiling tier would. */
bool starts_with_profile(const struct unit_ir *ir, uint32_t link);

/* Compiles the next batch of the order, first the methods that repay it soonest, and appends its parcel. The batch is
 * taken off the order even if it fails. */
int compile_batch(struct compiler *compiler, struct unit_ir *ir, struct order *order, struct buffer *parcel);

#endif
