/* Turns a function of a batch into a continuation: the rest of a call of it, from one of its gates on. */
#ifndef THAW_JIT_COMPILE_CONTINUATION_H
#define THAW_JIT_COMPILE_CONTINUATION_H

#include "jit/compile/gates.h"

/* A continuation's symbol is LINK_PREFIX, its method's link, and this. */
#define CONTINUATION_SUFFIX ".loop"

/*
 * Moves the function's blocks to the continuation, and returns that. The function is left as a declaration, so calls of
 * it still reach the method. Returns NULL if memory ran out, or if there is no such gate.
 *
 * The function must be as `gates` found it, but for blocks that were appended. Afterwards their values are invalid.
 */
LLVMValueRef make_continuation(LLVMValueRef function, uint32_t link, const struct gates *gates, uint32_t gate_index);

#endif
