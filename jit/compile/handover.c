#include "jit/compile/handover.h"

#include "aotc/ir/ir.h"
#include "jit/compile/gates.h"

#include <llvm-c/Target.h>

enum { WORD_BITS = 64, XMM_SIZE = 16 };

/* ---- Values ---- */

static bool is_divided_vector(const struct handover *handover, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind)
        return false;
    LLVMModuleRef module = LLVMGetGlobalParent(LLVMGetBasicBlockParent(LLVMGetInsertBlock(handover->builder)));
    uint64_t lane_bits = LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(module), LLVMGetElementType(type));
    return !is_packed_vector((unsigned)lane_bits, LLVMGetVectorSize(type));
}

static bool is_aggregate(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMStructTypeKind || LLVMGetTypeKind(type) == LLVMArrayTypeKind;
}

static unsigned member_count(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMStructTypeKind  ? LLVMCountStructElementTypes(type)
           : LLVMGetTypeKind(type) == LLVMArrayTypeKind ? (unsigned)LLVMGetArrayLength2(type)
                                                        : LLVMGetVectorSize(type);
}

static LLVMValueRef index_for(LLVMTypeRef type, uint64_t index) {
    return LLVMConstInt(LLVMInt64TypeInContext(LLVMGetTypeContext(type)), index, false);
}

/* An integer fills whole words. */
static LLVMTypeRef stored_type(LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) != LLVMIntegerTypeKind)
        return type;
    return LLVMIntTypeInContext(LLVMGetTypeContext(type), (unsigned)align_up(LLVMGetIntTypeWidth(type), WORD_BITS));
}

static LLVMValueRef take_place(struct handover *handover, LLVMTypeRef stored) {
    LLVMValueRef offset = index_for(stored, handover->offset);
    LLVMTypeKind kind = LLVMGetTypeKind(stored);
    handover->offset += kind == LLVMIntegerTypeKind   ? LLVMGetIntTypeWidth(stored) / 8
                        : kind == LLVMPointerTypeKind ? sizeof(uint64_t)
                                                      : XMM_SIZE;
    return LLVMBuildGEP2(handover->builder, LLVMInt8TypeInContext(LLVMGetTypeContext(stored)), handover->address,
                         &offset, 1, "");
}

void handover_store(struct handover *handover, LLVMValueRef value) {
    LLVMBuilderRef builder = handover->builder;
    LLVMTypeRef type = LLVMTypeOf(value), stored = stored_type(type);
    if (is_aggregate(type) || is_divided_vector(handover, type)) {
        for (unsigned i = 0; i < member_count(type); i++)
            handover_store(handover, is_aggregate(type)
                                         ? LLVMBuildExtractValue(builder, value, i, "")
                                         : LLVMBuildExtractElement(builder, value, index_for(type, i), ""));
        return;
    }
    if (stored != type)
        value = LLVMBuildZExt(builder, value, stored, "");
    LLVMSetAlignment(LLVMBuildStore(builder, value, take_place(handover, stored)), sizeof(uint64_t));
}

LLVMValueRef handover_load(struct handover *handover, LLVMTypeRef type) {
    LLVMBuilderRef builder = handover->builder;
    if (is_aggregate(type) || is_divided_vector(handover, type)) {
        LLVMValueRef whole = LLVMGetPoison(type);
        for (unsigned i = 0; i < member_count(type); i++) {
            bool is_struct = LLVMGetTypeKind(type) == LLVMStructTypeKind;
            LLVMValueRef member =
                handover_load(handover, is_struct ? LLVMStructGetTypeAtIndex(type, i) : LLVMGetElementType(type));
            whole = is_aggregate(type) ? LLVMBuildInsertValue(builder, whole, member, i, "")
                                       : LLVMBuildInsertElement(builder, whole, member, index_for(type, i), "");
        }
        return whole;
    }
    LLVMTypeRef stored = stored_type(type);
    LLVMValueRef value = LLVMBuildLoad2(builder, stored, take_place(handover, stored), "");
    LLVMSetAlignment(value, sizeof(uint64_t));
    return stored == type ? value : LLVMBuildTrunc(builder, value, type, "");
}

/* ---- The call ---- */

/* Returns the attribute index of the `sret` parameter, which is one of the first two, or 0. */
static unsigned result_pointer_index(LLVMValueRef function) {
    for (unsigned index = 1; index <= 2 && index <= LLVMCountParams(function); index++)
        if (LLVMGetEnumAttributeAtIndex(function, index, attribute_kind("sret")))
            return index;
    return 0;
}

LLVMValueRef result_pointer_of(LLVMValueRef function) {
    unsigned index = result_pointer_index(function);
    return index ? LLVMGetParam(function, index - 1) : NULL;
}

LLVMTypeRef continuation_type(LLVMValueRef function) {
    LLVMTypeRef pointer = LLVMTypeOf(function), parameters[] = {pointer, pointer};
    return LLVMFunctionType(LLVMGetReturnType(LLVMGlobalGetValueType(function)), parameters,
                            result_pointer_index(function) ? 2 : 1, false);
}

static void copy_attribute(LLVMValueRef from, unsigned from_index, LLVMValueRef to, unsigned index, const char *name) {
    LLVMAttributeRef attribute = LLVMGetEnumAttributeAtIndex(from, from_index, attribute_kind(name));
    if (attribute)
        (LLVMIsAFunction(to) ? LLVMAddAttributeAtIndex : LLVMAddCallSiteAttribute)(to, index, attribute);
}

void adopt_convention(LLVMValueRef function, LLVMValueRef continuation_or_call) {
    static const char *const passing[] = {"signext", "zeroext", "inreg"};
    (LLVMIsAFunction(continuation_or_call) ? LLVMSetFunctionCallConv : LLVMSetInstructionCallConv)(
        continuation_or_call, LLVMGetFunctionCallConv(function));
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        copy_attribute(function, LLVMAttributeReturnIndex, continuation_or_call, LLVMAttributeReturnIndex, passing[i]);
    if (result_pointer_index(function))
        copy_attribute(function, result_pointer_index(function), continuation_or_call, 2, "sret");
}

void build_handover_call(LLVMBuilderRef builder, LLVMValueRef function, LLVMValueRef continuation,
                         LLVMValueRef values) {
    LLVMValueRef arguments[] = {values, result_pointer_of(function)};
    LLVMValueRef call =
        LLVMBuildCall2(builder, continuation_type(function), continuation, arguments, arguments[1] ? 2 : 1, "");
    adopt_convention(function, call);
    if (LLVMGetTypeKind(LLVMTypeOf(call)) == LLVMVoidTypeKind)
        LLVMBuildRetVoid(builder);
    else
        LLVMBuildRet(builder, call);
}
