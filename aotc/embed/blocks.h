/* Edits of control flow that LLVM's C API lacks. Each moves the builder. */
#ifndef THAW_AOTC_EMBED_BLOCKS_H
#define THAW_AOTC_EMBED_BLOCKS_H

#include <llvm-c/Core.h>

void move_to_builder(LLVMBuilderRef builder, LLVMValueRef instruction);

/* Moves the instruction and all after it to a new last block, which the successors' phis then name, and returns that.
 * Leaves the builder at the end of the old block, which has no terminator. */
LLVMBasicBlockRef split_block(LLVMBuilderRef builder, LLVMValueRef instruction);

/* Returns a new phi, which takes the old one's place. */
LLVMValueRef redirect_phi(LLVMBuilderRef builder, LLVMValueRef phi, LLVMBasicBlockRef from, LLVMBasicBlockRef to);

/* What the phi takes from one of its block's predecessors. */
LLVMValueRef incoming_value(LLVMValueRef phi, LLVMBasicBlockRef from);

static inline LLVMValueRef function_of(LLVMValueRef instruction) {
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

#endif
