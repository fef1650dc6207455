#include "jit/compile/surprises.h"

#include "aotc/ir/ir.h"

#include <stdlib.h>

enum {
    /* A block is rare if its branch ran this often and never took it, or ran RARITY times as often as it did. */
    LEAST_EVIDENCE = 1000,
    RARITY = 100000,
    SMALL_ARM = 8, /* instructions */
};

/* LLVM may turn such an arm of a branch into a select or a masked vector operation, which a call would prevent. */
static bool is_small_arm(LLVMValueRef branch, LLVMBasicBlockRef arm) {
    if (!LLVMIsABranchInst(branch) || LLVMGetNumSuccessors(LLVMGetBasicBlockTerminator(arm)) != 1)
        return false;
    unsigned size = 0;
    for (LLVMValueRef at = LLVMGetFirstInstruction(arm); at; at = LLVMGetNextInstruction(at))
        if (++size > SMALL_ARM || (is_call(at) && !LLVMIsAIntrinsicInst(at)))
            return false;
    return true;
}

/* Only a block that one branch leads to is flagged, so no report comes between a tail call and its return. A throw or
 * an abort is slow in any code. */
bool *find_rare_blocks(const struct slot_layout *layout, const uint64_t *slots) {
    const struct flow *flow = &layout->flow;
    bool *is_rare = calloc(flow->count, sizeof *is_rare);
    const uint64_t *counts = slots ? slots + layout->first_block : NULL;
    for (uint32_t i = 0; is_rare && counts && i < flow->count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[i]);
        unsigned successor_count = LLVMGetNumSuccessors(end);
        if (counts[i] < LEAST_EVIDENCE || successor_count < 2 || LLVMIsAInvokeInst(end))
            continue;
        for (unsigned j = 0; j < successor_count; j++) {
            LLVMBasicBlockRef block = LLVMGetSuccessor(end, j);
            uint32_t next = number_of(&flow->numbers, block);
            /* A brief profile has 1 for a block that never ran. */
            is_rare[next] = flow->facts[next].predecessor_count == 1 && counts[next] <= 1 + counts[i] / RARITY &&
                            !LLVMIsAUnreachableInst(LLVMGetBasicBlockTerminator(block)) && !is_small_arm(end, block);
        }
    }
    return is_rare;
}

/* It keeps the general registers and touches none of the program's memory, so the code around it stays as good. */
static LLVMValueRef surprise_function(LLVMModuleRef module) {
    enum { ONLY_INACCESSIBLE_MEMORY = 3 << 2 }; /* as LLVM's MemoryEffects encodes it */
    LLVMValueRef function = LLVMGetNamedFunction(module, SURPRISE_FUNCTION);
    if (function)
        return function;
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(LLVMGetModuleContext(module)), NULL, 0, false);
    function = LLVMAddFunction(module, SURPRISE_FUNCTION, type);
    LLVMSetFunctionCallConv(function, LLVMPreserveMostCallConv);
    add_attribute(function, "memory", ONLY_INACCESSIBLE_MEMORY);
    add_attribute(function, "nounwind", 0);
    add_attribute(function, "willreturn", 0);
    return function;
}

void report_rare_blocks(const struct flow *flow, const bool *is_rare) {
    LLVMModuleRef module = LLVMGetGlobalParent(LLVMGetBasicBlockParent(flow->blocks[0]));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    for (uint32_t i = 0; i < flow->count; i++) {
        if (!is_rare[i])
            continue;
        LLVMValueRef function = surprise_function(module);
        LLVMPositionBuilderBefore(builder, first_free_place(flow->blocks[i]));
        LLVMValueRef call = LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, NULL, 0, "");
        LLVMSetInstructionCallConv(call, LLVMPreserveMostCallConv);
        LLVMSetTailCallKind(call, LLVMTailCallKindNoTail); /* its return address names the method */
    }
    LLVMDisposeBuilder(builder);
}
