#include "jit/compile/fences.h"

#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { ATTRIBUTE_LIMIT = 64 };

/* ---- Functions ---- */

static bool is_thread_local(LLVMValueRef constant) {
    if (LLVMIsAGlobalValue(constant))
        return LLVMIsAGlobalVariable(constant) && LLVMIsThreadLocal(constant);
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        if (LLVMIsConstant(LLVMGetOperand(constant, (unsigned)i)) &&
            is_thread_local(LLVMGetOperand(constant, (unsigned)i)))
            return true;
    return false;
}

static bool ignores_memory(LLVMAttributeRef memory) {
    return memory && !LLVMGetEnumAttributeValue(memory);
}

/* A fiber may change threads between two calls. No fence stops the optimiser from reusing a value that depends on the
 * thread: the address of a thread-local variable, or the result of a `const` function such as __errno_location(). */
static bool call_needs_frame(LLVMValueRef call) {
    LLVMValueRef callee = direct_callee(call);
    if (LLVMIsAInlineAsm(LLVMGetCalledValue(call)))
        return true;
    if (callee && LLVMGetIntrinsicID(callee))
        return is_one_of(name_of(callee), "llvm.returnaddress* llvm.addressofreturn* llvm.frameaddress* llvm.stack* "
                                          "llvm.eh.* llvm.thread* llvm.read* llvm.write* llvm.x86.*");
    unsigned memory = attribute_kind("memory");
    return ignores_memory(LLVMGetCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, memory)) ||
           (callee && ignores_memory(LLVMGetEnumAttributeAtIndex(callee, LLVMAttributeFunctionIndex, memory)));
}

/* A stack variable may have a canary, or mark where a collector's scan begins; and the caller may recurse. */
static bool needs_frame(LLVMValueRef instruction) {
    if (LLVMIsAAllocaInst(instruction) || LLVMIsAIndirectBrInst(instruction) ||
        (is_call(instruction) && call_needs_frame(instruction)))
        return true;
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, (unsigned)i);
        if (LLVMIsABlockAddress(operand) || (LLVMIsConstant(operand) && is_thread_local(operand)))
            return true;
    }
    return false;
}

bool can_run_in_other_frame(LLVMValueRef function) {
    FOR_EACH_INSTRUCTION (instruction, function)
        if (needs_frame(instruction))
            return false;
    return !LLVMHasPersonalityFn(function);
}

/* Whether the function has all of the other's string attributes, which hold the compiler's options. */
static bool has_options_of(LLVMValueRef function, LLVMValueRef other) {
    LLVMAttributeRef attributes[ATTRIBUTE_LIMIT];
    unsigned count = LLVMGetAttributeCountAtIndex(other, LLVMAttributeFunctionIndex);
    if (count > ATTRIBUTE_LIMIT)
        return false;
    LLVMGetAttributesAtIndex(other, LLVMAttributeFunctionIndex, attributes);
    for (unsigned i = 0, length; i < count; i++) {
        if (!LLVMIsStringAttribute(attributes[i]))
            continue;
        const char *name = LLVMGetStringAttributeKind(attributes[i], &length);
        if (!same_text(name, "min-legal-vector-width") &&
            LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, length) != attributes[i])
            return false;
    }
    return true;
}

/* ---- Calls ---- */

/* Returns the assembly constraints of a fence for a value of this type, or NULL if it cannot be fenced. */
static const char *constraints_for(LLVMTypeRef type) {
    static const char in_register[] = "=r,0,~{memory}";
    switch (LLVMGetTypeKind(type)) {
    case LLVMVoidTypeKind:
        return "~{memory}";
    case LLVMIntegerTypeKind: {
        unsigned bits = LLVMGetIntTypeWidth(type);
        return bits == 1 || bits == 8 || bits == 16 || bits == 32 || bits == 64 ? in_register : NULL;
    }
    case LLVMPointerTypeKind:
        return LLVMGetPointerAddressSpace(type) ? NULL : in_register;
    case LLVMFloatTypeKind:
    case LLVMDoubleTypeKind:
        return "=x,0,~{memory}";
    default:
        return NULL;
    }
}

/* Code generation looks through a branch to a shared return. */
static bool may_be_tail_call(LLVMValueRef call) {
    LLVMValueRef callee = direct_callee(call);
    if (!LLVMIsACallInst(call) || !LLVMIsTailCall(call) || (callee && LLVMGetIntrinsicID(callee)))
        return false;
    LLVMValueRef next = LLVMGetNextInstruction(call);
    for (unsigned jumps = 0; jumps < 4 && !LLVMIsAReturnInst(next);) {
        if (LLVMIsABranchInst(next) && !LLVMIsConditional(next)) {
            next = LLVMGetFirstInstruction(LLVMGetSuccessor(next, 0));
            jumps++;
        } else if (LLVMIsAPHINode(next) || LLVMIsACastInst(next) || LLVMIsAIntrinsicInst(next) ||
                   LLVMIsAExtractValueInst(next) || LLVMIsAInsertValueInst(next)) {
            next = LLVMGetNextInstruction(next);
        } else {
            return false;
        }
    }
    return true;
}

static bool may_end_in_call(LLVMValueRef function) {
    FOR_EACH_INSTRUCTION (instruction, function)
        if (may_be_tail_call(instruction))
            return true;
    return false;
}

bool can_fence(LLVMValueRef call, LLVMValueRef callee, bool keeps_tail_calls) {
    LLVMTypeRef type = LLVMGlobalGetValueType(callee);
    LLVMValueRef caller = LLVMGetBasicBlockParent(LLVMGetInstructionParent(call));
    if (!LLVMIsACallInst(call) || LLVMGetTailCallKind(call) == LLVMTailCallKindMustTail ||
        !has_options_of(caller, callee) || !has_options_of(callee, caller))
        return false;
    if (LLVMGetCalledFunctionType(call) != type || LLVMIsFunctionVarArg(type) || LLVMGetNumOperandBundles(call) ||
        LLVMGetInstructionCallConv(call) != LLVMCCallConv || LLVMGetFunctionCallConv(callee) != LLVMCCallConv)
        return false;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        if (!constraints_for(LLVMTypeOf(LLVMGetOperand(call, i))))
            return false;
    return constraints_for(LLVMTypeOf(call)) &&
           !(keeps_tail_calls && may_be_tail_call(call) && may_end_in_call(callee));
}

void add_call_attribute(LLVMValueRef call, const char *name) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(call));
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(context, attribute_kind(name), 0));
}

LLVMValueRef build_empty_assembly(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef value,
                                  const char *constraints) {
    LLVMTypeRef result = value ? LLVMTypeOf(value) : LLVMVoidTypeInContext(context);
    LLVMTypeRef type = LLVMFunctionType(result, &result, value != NULL, false);
    LLVMValueRef assembly =
        LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), true, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(builder, type, assembly, &value, value != NULL, "");
    add_call_attribute(call, "nounwind");
    return call;
}

/* Without a value, a fence only orders the accesses to memory. */
static LLVMValueRef build_fence(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef value) {
    return build_empty_assembly(builder, context, value, value ? constraints_for(LLVMTypeOf(value)) : "~{memory}");
}

void fence_call(LLVMValueRef call, LLVMValueRef callee) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(call));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    unsigned count = LLVMGetNumArgOperands(call);
    LLVMPositionBuilderBefore(builder, call);
    if (!count)
        build_fence(builder, context, NULL);
    for (unsigned i = 0; i < count; i++)
        LLVMSetOperand(call, i, build_fence(builder, context, LLVMGetOperand(call, i)));
    LLVMSetOperand(call, (unsigned)LLVMGetNumOperands(call) - 1, callee);
    /* `alwaysinline`, on the call or on the callee, would make the inliner skip its own checks. */
    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, attribute_kind("alwaysinline"));
    remove_attribute(callee, "alwaysinline");
    LLVMPositionBuilderBefore(builder, LLVMGetNextInstruction(call));
    bool has_result = LLVMGetTypeKind(LLVMTypeOf(call)) != LLVMVoidTypeKind;
    LLVMValueRef fence = build_fence(builder, context, has_result ? call : NULL);
    if (has_result) {
        LLVMReplaceAllUsesWith(call, fence);
        LLVMSetOperand(fence, 0, call);
    }
    LLVMDisposeBuilder(builder);
}
