/* Keeps tail calls in code that is compiled without LLVM's optimiser, so that a chain of them needs no stack. */
#ifndef THAW_AOTC_EMBED_TAIL_CALLS_H
#define THAW_AOTC_EMBED_TAIL_CALLS_H

#include <llvm-c/Core.h>
#include <stdbool.h>

/* Whether the instruction is a call that is marked `tail`, after which its function only returns the result. */
bool is_tail_call(LLVMValueRef instruction);

/* Whether LLVM's `tailcallelim` pass would find a call of the function itself to turn into a loop. */
bool has_tail_recursion(LLVMValueRef function);

/* Gives each tail call a `ret` of its own. The cheapest code generator does not look past a branch to a shared return,
 * and no code generator looks past the counter of that block. Adds unreachable blocks, and keeps the others. */
void return_after_tail_calls(LLVMValueRef function);

#endif
