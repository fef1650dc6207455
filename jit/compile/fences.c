#include "jit/compile/fences.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/compile/handlers.h"

#include <llvm-c/Target.h>

enum { ATTRIBUTE_LIMIT = 64 };
/* The most bytes that a callee's objects may add to its caller's frame, since the caller may recurse. */
enum { OBJECTS_LIMIT = 128 };

/* ---- Variables on the stack ---- */

static bool has_argument_attribute(LLVMValueRef call, unsigned argument, const char *name) {
    return LLVMGetCallSiteEnumAttribute(call, argument + 1, attribute_kind(name));
}

/* C++ and Rust mark `this`, a reference and the place for a result, where C has only pointers. */
static bool is_passed_as_object(LLVMValueRef call, LLVMValueRef address) {
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        if (LLVMGetOperand(call, i) == address && !has_argument_attribute(call, i, "dereferenceable") &&
            !has_argument_attribute(call, i, "sret"))
            return false;
    return true;
}

static LLVMValueRef base_of(LLVMValueRef address) {
    while (LLVMIsAGetElementPtrInst(address))
        address = LLVMGetOperand(address, 0);
    return address;
}

/* Whether the address serves only to reach the object. Any other may mark where a collector's scan of the stack begins.
 * An object may point into itself, as a short string does. */
static bool is_used_as_object(LLVMValueRef address) {
    FOR_EACH_USE (use, address) {
        LLVMValueRef user = LLVMGetUser(use);
        bool is_plain = false;
        if (LLVMIsAGetElementPtrInst(user))
            is_plain = is_used_as_object(user);
        else if (LLVMIsALoadInst(user))
            is_plain = !LLVMGetVolatile(user);
        else if (LLVMIsAStoreInst(user))
            is_plain = !LLVMGetVolatile(user) && base_of(LLVMGetOperand(user, 1)) == base_of(address);
        else if (LLVMIsAICmpInst(user))
            is_plain = LLVMGetICmpPredicate(user) == LLVMIntEQ || LLVMGetICmpPredicate(user) == LLVMIntNE;
        else if (is_call(user))
            is_plain = LLVMIsAIntrinsicInst(user) || is_passed_as_object(user, address);
        if (!is_plain)
            return false;
    }
    return true;
}

/* A function with a stack protector has its variables behind a canary. */
static bool has_only_small_objects(LLVMValueRef function) {
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(function));
    uint64_t size = 0;
    FOR_EACH_INSTRUCTION (variable, function) {
        if (!LLVMIsAAllocaInst(variable))
            continue;
        LLVMValueRef count = LLVMIsAConstantInt(LLVMGetOperand(variable, 0));
        size += LLVMABISizeOfType(layout, LLVMGetAllocatedType(variable));
        if (!count || LLVMConstIntGetZExtValue(count) != 1 || size > OBJECTS_LIMIT || has_stack_protector(function) ||
            !is_used_as_object(variable))
            return false;
    }
    return true;
}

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
                                          "llvm.eh.* llvm.thread* llvm.read* llvm.write* llvm.x86.*") &&
               !starts_with(name_of(callee), "llvm.eh.typeid.for");
    unsigned memory = attribute_kind("memory");
    return ignores_memory(LLVMGetCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, memory)) ||
           (callee && ignores_memory(LLVMGetEnumAttributeAtIndex(callee, LLVMAttributeFunctionIndex, memory)));
}

static bool needs_frame(LLVMValueRef instruction) {
    if (LLVMIsAIndirectBrInst(instruction) || (is_call(instruction) && call_needs_frame(instruction)))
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
    return has_only_small_objects(function) && has_portable_handlers(function);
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

/* A pair is returned in two registers, and each gets a fence. */
static bool can_fence_result(LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) != LLVMStructTypeKind)
        return constraints_for(type);
    return LLVMCountStructElementTypes(type) == 2 && constraints_for(LLVMStructGetTypeAtIndex(type, 0)) &&
           constraints_for(LLVMStructGetTypeAtIndex(type, 1));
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
    LLVMValueRef caller = function_of(call);
    if ((LLVMIsACallInst(call) && LLVMGetTailCallKind(call) == LLVMTailCallKindMustTail) ||
        !can_share_personality(caller, callee) || !has_options_of(caller, callee) || !has_options_of(callee, caller))
        return false;
    if (LLVMGetCalledFunctionType(call) != type || LLVMIsFunctionVarArg(type) || LLVMGetNumOperandBundles(call) ||
        LLVMGetInstructionCallConv(call) != LLVMCCallConv || LLVMGetFunctionCallConv(callee) != LLVMCCallConv)
        return false;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        if (!constraints_for(LLVMTypeOf(LLVMGetOperand(call, i))))
            return false;
    return can_fence_result(LLVMTypeOf(call)) &&
           !(keeps_tail_calls && may_be_tail_call(call) && may_end_in_call(callee));
}

void add_call_attribute(LLVMValueRef call, const char *name) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(call));
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(context, attribute_kind(name), 0));
}

void keep_as_call(LLVMValueRef call) {
    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, attribute_kind("alwaysinline"));
    add_call_attribute(call, "noinline");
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

/* Puts the builder where only the call's return leads. An invoke gets a new block for that. */
static void position_after(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef call) {
    if (LLVMIsACallInst(call)) {
        LLVMPositionBuilderBefore(builder, LLVMGetNextInstruction(call));
        return;
    }
    LLVMBasicBlockRef next = LLVMGetNormalDest(call), between = LLVMInsertBasicBlockInContext(context, next, "");
    for (LLVMValueRef phi = LLVMGetFirstInstruction(next); LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
        phi = redirect_phi(builder, phi, LLVMGetInstructionParent(call), between);
    LLVMSetNormalDest(call, between);
    LLVMPositionBuilderAtEnd(builder, between);
    LLVMPositionBuilderBefore(builder, LLVMBuildBr(builder, next));
}

static LLVMValueRef build_pair_of_fences(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef pair) {
    LLVMValueRef fenced = LLVMGetPoison(LLVMTypeOf(pair));
    for (unsigned i = 0; i < 2; i++) {
        LLVMValueRef half = build_fence(builder, context, LLVMBuildExtractValue(builder, pair, i, ""));
        fenced = LLVMBuildInsertValue(builder, fenced, half, i, "");
    }
    return fenced;
}

static void fence_result(LLVMBuilderRef builder, LLVMContextRef context, LLVMValueRef call) {
    position_after(builder, context, call);
    if (!LLVMGetFirstUse(call)) {
        build_fence(builder, context, NULL);
        return;
    }
    /* A stand-in holds the call's present uses, to keep them apart from the fences' own. */
    LLVMValueRef stand_in = LLVMBuildFreeze(builder, LLVMGetPoison(LLVMTypeOf(call)), "");
    LLVMReplaceAllUsesWith(call, stand_in);
    bool is_pair = LLVMGetTypeKind(LLVMTypeOf(call)) == LLVMStructTypeKind;
    LLVMReplaceAllUsesWith(stand_in, (is_pair ? build_pair_of_fences : build_fence)(builder, context, call));
    LLVMInstructionEraseFromParent(stand_in);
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
    fence_result(builder, context, call);
    LLVMDisposeBuilder(builder);
}

void fence_unwinding(LLVMValueRef function) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    FOR_EACH_BLOCK (block, function) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
        if (!LLVMIsAResumeInst(end))
            continue;
        LLVMPositionBuilderBefore(builder, end);
        build_fence(builder, context, NULL);
    }
    LLVMDisposeBuilder(builder);
}
