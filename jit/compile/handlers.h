/*
 * Inlining across files through code that has handlers, which here means any landing pad: a catch, a destructor or a
 * drop.
 *
 * An exception or a cancellation passes through a frame that has no handlers, whatever its IR says. C marks every call
 * `nounwind`, and still lets a throw through from a callback. Once that code shares a frame with a handler, the mark
 * would make the optimiser drop the handler, or leave the call out of the frame's table, which ends the program.
 */
#ifndef THAW_JIT_COMPILE_HANDLERS_H
#define THAW_JIT_COMPILE_HANDLERS_H

#include <llvm-c/Core.h>
#include <stdbool.h>

/* The personality routines of C, C++ and Rust. Each ignores a frame's calls that have no landing pad. */
#define KNOWN_PERSONALITIES "__gcc_personality_v0 __gxx_personality_v0 rust_eh_personality"

/* Whether the function's handlers, if it has any, do the same in another file's frame. */
bool has_portable_handlers(LLVMValueRef function);

/* A frame has one personality routine. */
bool can_share_personality(LLVMValueRef caller, LLVMValueRef callee);

/* If the batch has handlers, removes `nounwind` from every function and call that might unwind after all. */
void let_exceptions_through(LLVMModuleRef batch);

#endif
