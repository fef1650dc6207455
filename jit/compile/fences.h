/*
 * Inlining across files that changes nothing for a program. Real code counts on a call to another file being opaque: to
 * wipe a key, to poll a plain variable, to pun a type, to let a sum overflow, or to divide under another rounding mode.
 * So such a call is inlined between fences, which are empty assembly. Its arguments and its result pass through them,
 * so the optimiser knows nothing of those, and no access to memory moves across one.
 */
#ifndef THAW_JIT_COMPILE_FENCES_H
#define THAW_JIT_COMPILE_FENCES_H

#include <llvm-c/Core.h>
#include <stdbool.h>

/* Whether the function can be inlined between fences: nothing in it depends on having a frame of its own. */
bool can_run_in_other_frame(LLVMValueRef function);

/* Whether the call may become a fenced call of `callee`. A fenced call is no tail call, so `keeps_tail_calls` refuses
 * one that could be part of an endless chain. */
bool can_fence(LLVMValueRef call, LLVMValueRef callee, bool keeps_tail_calls);

void fence_call(LLVMValueRef call, LLVMValueRef callee);

/* Fences the ends of a function's cleanups, which lead straight into its caller's handlers once it is inlined. */
void fence_unwinding(LLVMValueRef function);

void add_call_attribute(LLVMValueRef call, const char *name);
/* Keeps the optimiser from inlining this one call. */
void keep_as_call(LLVMValueRef call);

/* Passes `value`, which may be NULL, through empty assembly, so that the optimiser knows nothing of the result. */
LLVMValueRef build_empty_assembly(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef value,
                                  const char *constraints);

#endif
