/*
 * A newer CPU changes two things that a program can see. Vectors of over 128 bits are passed in other registers, so a
 * function that takes, returns or passes one keeps its features. And a multiply and an add may be fused, which rounds
 * once instead of twice, so a function that could not fuse them still cannot.
 */
#include "jit/compile/counting.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>

enum { SSE_VECTOR_SIZE = 16 };

static bool is_wide(LLVMTargetDataRef layout, LLVMTypeRef type) {
    switch (LLVMGetTypeKind(type)) {
    case LLVMVectorTypeKind:
        return LLVMABISizeOfType(layout, type) > SSE_VECTOR_SIZE || LLVMGetVectorSize(type) > SSE_VECTOR_SIZE;
    case LLVMArrayTypeKind:
        return is_wide(layout, LLVMGetElementType(type));
    case LLVMStructTypeKind:
        for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
            if (is_wide(layout, LLVMStructGetTypeAtIndex(type, i)))
                return true;
        return false;
    default:
        return false;
    }
}

/* Other conventions promise to keep registers, and how much of each depends on the features. */
static bool is_usual_convention(unsigned convention) {
    return convention == LLVMCCallConv || convention == LLVMFastCallConv;
}

static bool call_depends_on_features(LLVMTargetDataRef layout, LLVMValueRef call) {
    LLVMValueRef callee = direct_callee(call);
    if (callee && LLVMGetIntrinsicID(callee))
        return false;
    if (LLVMGetCallSiteStringAttribute(call, LLVMAttributeFunctionIndex, KEEPS_REGISTERS, strlen(KEEPS_REGISTERS)) ||
        (callee && has_attribute(callee, KEEPS_REGISTERS)))
        return true;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        if (is_wide(layout, LLVMTypeOf(LLVMGetOperand(call, i))))
            return true;
    return is_wide(layout, LLVMTypeOf(call)) || !is_usual_convention(LLVMGetInstructionCallConv(call));
}

static bool abi_depends_on_features(LLVMValueRef function) {
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(function));
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        if (is_wide(layout, LLVMTypeOf(LLVMGetParam(function, i))))
            return true;
    FOR_EACH_INSTRUCTION (instruction, function)
        if (is_call(instruction) && call_depends_on_features(layout, instruction))
            return true;
    return is_wide(layout, LLVMGetReturnType(LLVMGlobalGetValueType(function))) ||
           !is_usual_convention(LLVMGetFunctionCallConv(function));
}

static bool is_fmuladd(LLVMValueRef instruction) {
    LLVMValueRef callee = direct_callee(instruction);
    return callee && starts_with(name_of(callee), "llvm.fmuladd.");
}

/* LLVM folds `fmuladd` of constants as if it were fused, and inlining brings new constants. */
static void unfuse(LLVMValueRef function) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetTypeContext(LLVMTypeOf(function)));
    for (LLVMValueRef call = first_instruction(function), next; call; call = next) {
        next = next_instruction(call);
        if (!is_fmuladd(call))
            continue;
        LLVMPositionBuilderBefore(builder, call);
        LLVMValueRef product = LLVMBuildFMul(builder, LLVMGetOperand(call, 0), LLVMGetOperand(call, 1), "");
        LLVMReplaceAllUsesWith(call, LLVMBuildFAdd(builder, product, LLVMGetOperand(call, 2), ""));
        LLVMInstructionEraseFromParent(call);
    }
    LLVMDisposeBuilder(builder);
}

static void set_string(LLVMValueRef function, const char *name, const char *value) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(context, name, (unsigned)strlen(name), value, (unsigned)strlen(value)));
}

/* Inlined into a function that can fuse, these would be fused. The C API cannot take a flag away. */
static bool has_fusable_arithmetic(LLVMValueRef function) {
    FOR_EACH_INSTRUCTION (instruction, function)
        if (is_fmuladd(instruction) || (LLVMCanValueUseFastMathFlags(instruction) &&
                                        LLVMGetFastMathFlags(instruction) & LLVMFastMathAllowContract))
            return true;
    return false;
}

static const char *host, *host_features;

static void identify_host(void) {
    if (!host) {
        host = LLVMGetHostCPUName();
        host_features = LLVMGetHostCPUFeatures();
    }
}

bool this_cpu_has_slow_jumps(void) {
    identify_host();
    return is_one_of(host, "skylake skylake-avx512 cascadelake");
}

void target_this_cpu(LLVMValueRef function, const char *cpu) {
    identify_host();
    unsigned cpu_length, length;
    const char *own_cpu = string_attribute(function, "target-cpu", &cpu_length);
    const char *own = string_attribute(function, "target-features", &length);
    char name[sizeof "x86-64-v2 "];
    snprintf(name, sizeof name, "%.*s", own_cpu ? (int)cpu_length : (int)strlen(cpu), own_cpu ? own_cpu : cpu);
    bool can_fuse = own && memmem(own, length, "+fma", strlen("+fma"));
    /* For any other CPU, it is unknown here whether the built code fuses. */
    bool is_known = can_fuse || is_one_of(name, "x86-64 x86-64-v2");
    if (!can_fuse && is_known)
        unfuse(function);
    if (!can_fuse && has_fusable_arithmetic(function))
        forbid_inlining(function);
    if (!is_known || abi_depends_on_features(function))
        return;
    /* The last mention of a feature counts. Half precision in hardware would round differently too. */
    struct buffer features = {0};
    buffer_printf(&features, "%s,-avx512fp16,-avx512bf16,-avxneconvert%s%s%.*s", host_features,
                  can_fuse ? "" : ",-fma,-fma4", length ? "," : "", (int)length, own ? own : "");
    if (!features.failed) {
        set_string(function, "target-features", (const char *)features.bytes);
        set_string(function, "target-cpu", host);
        set_string(function, "tune-cpu", host);
    }
    buffer_free(&features);
}
