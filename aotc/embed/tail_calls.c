#include "aotc/embed/tail_calls.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { COPY_LIMIT = 16, JUMP_LIMIT = 8 };

/* The values and the stack variables that hold a call's result. */
struct copies {
    LLVMValueRef items[COPY_LIMIT];
    unsigned count;
};

static bool is_copy(const struct copies *copies, LLVMValueRef value) {
    for (unsigned i = 0; i < copies->count; i++)
        if (copies->items[i] == value)
            return true;
    return false;
}

static bool add_copy(struct copies *copies, LLVMValueRef value) {
    if (copies->count == COPY_LIMIT)
        return false;
    copies->items[copies->count++] = value;
    return true;
}

/* Returns false unless a function that is about to return could leave the instruction out. */
static bool follow_result(struct copies *copies, LLVMValueRef instruction, LLVMBasicBlockRef from, bool accumulates) {
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMPHI:
        return !is_copy(copies, incoming_value(instruction, from)) || add_copy(copies, instruction);
    case LLVMStore:
        return !LLVMGetVolatile(instruction) && LLVMIsAAllocaInst(LLVMGetOperand(instruction, 1)) &&
               is_copy(copies, LLVMGetOperand(instruction, 0)) && !LLVMIsAAllocaInst(LLVMGetOperand(instruction, 0)) &&
               add_copy(copies, LLVMGetOperand(instruction, 1));
    case LLVMLoad:
        return !LLVMGetVolatile(instruction) && LLVMIsAAllocaInst(LLVMGetOperand(instruction, 0)) &&
               is_copy(copies, LLVMGetOperand(instruction, 0)) && add_copy(copies, instruction);
    case LLVMCall:
        return direct_callee(instruction) &&
               is_one_of(name_of(direct_callee(instruction)), "llvm.lifetime.end* llvm.dbg.* llvm.assume");
    case LLVMAdd:
    case LLVMMul:
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor:
        return accumulates && add_copy(copies, instruction);
    default:
        return false;
    }
}

static bool returns_result(const struct copies *copies, LLVMValueRef end) {
    LLVMValueRef result = LLVMGetNumOperands(end) ? LLVMGetOperand(end, 0) : NULL;
    return !result || LLVMIsUndef(result) ||
           (is_copy(copies, result) && !LLVMIsAAllocaInst(result) && LLVMTypeOf(result) == LLVMTypeOf(*copies->items));
}

/* If it `accumulates`, associative arithmetic may come between the call and the return. */
static bool ends_function(LLVMValueRef call, bool accumulates) {
    if (!LLVMIsACallInst(call) || !LLVMIsTailCall(call) || LLVMIsAIntrinsicInst(call) ||
        LLVMIsAInlineAsm(LLVMGetCalledValue(call)))
        return false;
    struct copies copies = {{call}, 1};
    LLVMBasicBlockRef from = NULL;
    LLVMValueRef next = LLVMGetNextInstruction(call);
    for (unsigned jumps = 0; !LLVMIsAReturnInst(next);) {
        if (LLVMIsABranchInst(next) && !LLVMIsConditional(next) && jumps++ < JUMP_LIMIT) {
            from = LLVMGetInstructionParent(next);
            next = LLVMGetFirstInstruction(LLVMGetSuccessor(next, 0));
        } else if (follow_result(&copies, next, from, accumulates)) {
            next = LLVMGetNextInstruction(next);
        } else {
            return false;
        }
    }
    return returns_result(&copies, next);
}

bool is_tail_call(LLVMValueRef instruction) {
    return ends_function(instruction, false);
}

bool has_tail_recursion(LLVMValueRef function) {
    FOR_EACH_USE (use, function) {
        LLVMValueRef call = LLVMGetUser(use);
        if (is_callee_use(use) && function_of(call) == function && ends_function(call, true))
            return true;
    }
    return false;
}

/* The C API cannot take an edge out of a phi, so what followed the call moves to a block that nothing reaches. */
static void return_after(LLVMValueRef call, LLVMValueRef function) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetTypeContext(LLVMTypeOf(call)));
    split_block(builder, LLVMGetNextInstruction(call));
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    if (LLVMGetTypeKind(result) == LLVMVoidTypeKind)
        LLVMBuildRetVoid(builder);
    else
        LLVMBuildRet(builder, LLVMTypeOf(call) == result ? call : LLVMGetUndef(result));
    LLVMDisposeBuilder(builder);
}

void return_after_tail_calls(LLVMValueRef function) {
    if (has_attribute(function, "norecurse"))
        return;
    FOR_EACH_BLOCK (block, function) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block), call = end;
        if (LLVMGetNumSuccessors(end) > 1)
            continue;
        do
            call = LLVMGetPreviousInstruction(call);
        while (call && (!LLVMIsACallInst(call) || LLVMIsAIntrinsicInst(call)));
        if (!call || LLVMIsAReturnInst(LLVMGetNextInstruction(call)) || !is_tail_call(call))
            continue;
        /* A tail call is slow to generate, and a chain ends at a function that cannot come back to itself. */
        if (!direct_callee(call) || !has_attribute(direct_callee(call), "norecurse"))
            return_after(call, function);
    }
}
