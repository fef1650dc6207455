/* Edits of control flow that LLVM's C API lacks. Each moves the builder. */
#ifndef THAW_AOTC_EMBED_BLOCKS_H
#define THAW_AOTC_EMBED_BLOCKS_H

#include <llvm-c/Core.h>

/* Moves the instruction to the builder's position. */
void move_to_builder(LLVMBuilderRef builder, LLVMValueRef instruction);

/* Moves the instruction and all after it to a new block at the function's end, and returns that block. The successors'
 * phis then name it. Leaves the builder at the end of the old block, which has no terminator. */
LLVMBasicBlockRef split_block(LLVMBuilderRef builder, LLVMValueRef instruction);

/* Replaces the phi by a copy that names the predecessor `to` in place of `from`, and returns the copy. */
LLVMValueRef redirect_phi(LLVMBuilderRef builder, LLVMValueRef phi, LLVMBasicBlockRef from, LLVMBasicBlockRef to);

/* What the phi takes from one of its block's predecessors. */
LLVMValueRef incoming_value(LLVMValueRef phi, LLVMBasicBlockRef from);

static inline LLVMValueRef function_of(LLVMValueRef instruction) {
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

#endif
