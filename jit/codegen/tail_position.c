/*
 * Whether a call is the last thing that its function does. The optimiser merges returns, so the `ret` often lies a few
 * jumps away, behind a phi. LLVM's code generator copies it back to make the tail call, and so does this.
 */
#include "jit/codegen/lowering.h"

#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { PATH_LIMIT = 8 };

struct path {
    LLVMBasicBlockRef blocks[PATH_LIMIT];
    unsigned count;
};

/* Whether skipping it changes nothing but its own value. */
static bool is_skippable(LLVMValueRef instruction) {
    LLVMValueRef callee = LLVMIsACallInst(instruction) ? direct_callee(instruction) : NULL;
    if (callee)
        return LLVMGetIntrinsicID(callee) &&
               is_one_of(name_of(callee),
                         "llvm.lifetime.* llvm.assume llvm.experimental.noalias.scope.decl llvm.dbg.*");
    return LLVMIsAPHINode(instruction) || LLVMIsACastInst(instruction) || LLVMIsACmpInst(instruction) ||
           LLVMIsAExtractValueInst(instruction) || LLVMIsAInsertValueInst(instruction) ||
           LLVMIsAGetElementPtrInst(instruction) || LLVMIsASelectInst(instruction);
}

/* NULL if something else happens first. */
static LLVMValueRef find_return(LLVMValueRef call, struct path *path) {
    *path = (struct path){{LLVMGetInstructionParent(call)}, 1};
    LLVMValueRef at = LLVMGetNextInstruction(call);
    while (!LLVMIsAReturnInst(at)) {
        if (LLVMIsABranchInst(at) && !LLVMIsConditional(at) && path->count < PATH_LIMIT)
            at = LLVMGetFirstInstruction(path->blocks[path->count++] = LLVMGetSuccessor(at, 0));
        else if (is_skippable(at))
            at = LLVMGetNextInstruction(at);
        else
            return NULL;
    }
    return at;
}

/* What a phi of the path's later blocks gets on that path, or NULL. */
static LLVMValueRef input_on_path(LLVMValueRef phi, const struct path *path) {
    for (unsigned step = 1; step < path->count; step++)
        for (unsigned i = 0; path->blocks[step] == LLVMGetInstructionParent(phi) && i < LLVMCountIncoming(phi); i++)
            if (LLVMGetIncomingBlock(phi, i) == path->blocks[step - 1])
                return LLVMGetIncomingValue(phi, i);
    return NULL;
}

static bool fits_rax(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMPointerTypeKind ||
           (LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64);
}

/* The value that would be returned in the same register as this one, with the same bits, or NULL. */
static LLVMValueRef source_of(LLVMValueRef value, const struct path *path) {
    if (LLVMIsAPHINode(value))
        return input_on_path(value, path);
    if (!fits_rax(value))
        return NULL;
    if (LLVMIsAExtractValueInst(value))
        return LLVMGetNumIndices(value) == 1 && !*LLVMGetIndices(value) ? LLVMGetOperand(value, 0) : NULL;
    bool keeps_bits = LLVMIsATruncInst(value) || LLVMIsAPtrToIntInst(value) ||
                      (LLVMIsAIntToPtrInst(value) && LLVMGetIntTypeWidth(LLVMTypeOf(LLVMGetOperand(value, 0))) == 64);
    return keeps_bits ? LLVMGetOperand(value, 0) : NULL;
}

bool is_in_tail_position(LLVMValueRef call, LLVMValueRef returned) {
    struct path path;
    if (is_tail_call(call)) /* which sees through the allocas of unoptimised IR */
        return true;
    LLVMValueRef end = find_return(call, &path);
    if (!end || !LLVMGetNumOperands(end))
        return end;
    LLVMValueRef value = LLVMGetOperand(end, 0);
    /* A long double has to be pushed, even if it is undefined. */
    if (LLVMTypeOf(value) == LLVMTypeOf(call) || fits_rax(value))
        for (LLVMValueRef source = value; source; source = source_of(source, &path))
            if (source == call || source == returned || LLVMIsUndef(source))
                return true;
    return false;
}
