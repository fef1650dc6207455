#include "aotc/embed/blocks.h"

#include <stdbool.h>
#include <stddef.h>

void move_to_builder(LLVMBuilderRef builder, LLVMValueRef instruction) {
    LLVMInstructionRemoveFromParent(instruction);
    LLVMInsertIntoBuilder(builder, instruction);
}

LLVMBasicBlockRef split_block(LLVMBuilderRef builder, LLVMValueRef instruction) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(instruction));
    LLVMBasicBlockRef block = LLVMGetInstructionParent(instruction);
    LLVMBasicBlockRef rest = LLVMAppendBasicBlockInContext(context, LLVMGetBasicBlockParent(block), "");
    /* The first call points both the branches to `block` and its successors' phis at `rest`. The second points the
     * branches back, but leaves the phis, because `rest` has no successors yet. */
    LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(block), LLVMBasicBlockAsValue(rest));
    LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(rest), LLVMBasicBlockAsValue(block));
    LLVMPositionBuilderAtEnd(builder, rest);
    for (LLVMValueRef next; instruction; instruction = next) {
        next = LLVMGetNextInstruction(instruction);
        move_to_builder(builder, instruction);
    }
    /* If the block branches to itself, the first call missed its own phis: that branch led to `rest` at the time. */
    LLVMValueRef end = LLVMGetBasicBlockTerminator(rest);
    bool loops = false;
    for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++)
        loops |= LLVMGetSuccessor(end, i) == block;
    for (LLVMValueRef phi = LLVMGetFirstInstruction(block); loops && LLVMIsAPHINode(phi);
         phi = LLVMGetNextInstruction(phi))
        phi = redirect_phi(builder, phi, block, rest);
    LLVMPositionBuilderAtEnd(builder, block);
    return rest;
}

LLVMValueRef redirect_phi(LLVMBuilderRef builder, LLVMValueRef phi, LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
    LLVMPositionBuilderBefore(builder, phi);
    LLVMValueRef copy = LLVMBuildPhi(builder, LLVMTypeOf(phi), "");
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
        LLVMBasicBlockRef block = LLVMGetIncomingBlock(phi, i);
        LLVMAddIncoming(copy, &(LLVMValueRef){LLVMGetIncomingValue(phi, i)}, block == from ? &to : &block, 1);
    }
    LLVMReplaceAllUsesWith(phi, copy);
    LLVMInstructionEraseFromParent(phi);
    return copy;
}

LLVMValueRef incoming_value(LLVMValueRef phi, LLVMBasicBlockRef from) {
    unsigned i = 0;
    while (LLVMGetIncomingBlock(phi, i) != from)
        i++;
    return LLVMGetIncomingValue(phi, i);
}
