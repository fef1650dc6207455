/*
 * Takes a fingerprint of how the code calls each function of another file, and of how it reads each variable. The
 * definition may be native code, which a patch neither replaces nor can compare.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/hash.h"

/* An array's length may be left out of a declaration, and a struct's layout has a fingerprint of its own. */
static uint64_t hash_type(uint64_t hash, LLVMTypeRef type) {
    while (LLVMGetTypeKind(type) == LLVMArrayTypeKind)
        type = LLVMGetElementType(type);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    hash = hash_word(hash, kind);
    if (kind == LLVMVectorTypeKind)
        return hash_type(hash_word(hash, LLVMGetVectorSize(type)), LLVMGetElementType(type));
    return hash_word(hash, kind == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type) : 0);
}

/* The call is read, since clang makes up a type for a function whose address alone is taken, or that has no
 * prototype. Variable arguments differ from call to call. */
static uint64_t hash_call(LLVMValueRef call) {
    LLVMTypeRef type = LLVMGetCalledFunctionType(call), result = LLVMGetReturnType(type);
    uint64_t hash = hash_type(LLVMGetInstructionCallConv(call), result);
    for (unsigned i = 0; LLVMGetTypeKind(result) == LLVMStructTypeKind && i < LLVMCountStructElementTypes(result); i++)
        hash = hash_type(hash, LLVMStructGetTypeAtIndex(result, i));
    for (unsigned i = 0; i < LLVMCountParamTypes(type); i++)
        hash = hash_type(hash, LLVMTypeOf(LLVMGetOperand(call, i)));
    return hash;
}

static LLVMValueRef find_call(LLVMValueRef function) {
    FOR_EACH_USE (use, function) {
        LLVMValueRef user = LLVMGetUser(use);
        if ((LLVMIsACallInst(user) || LLVMIsAInvokeInst(user)) && LLVMGetCalledValue(user) == function)
            return user;
    }
    return NULL;
}

static void record(struct compilation *job, LLVMValueRef global, uint64_t hash) {
    struct fingerprint_pair pair = {declaration_key(name_of(global)), (uint32_t)(hash >> 32)};
    fingerprint_write(&job->fingerprints, &(struct fingerprint){.kind = FINGERPRINT_IMPORT, .pair = pair});
}

/* IR from elsewhere has no other description of an external struct. It is compared only within the file, since C and
 * C++ spell padding differently. */
static void record_members(struct compilation *job, LLVMValueRef variable) {
    LLVMTypeRef type = LLVMGlobalGetValueType(variable);
    if (LLVMGetTypeKind(type) != LLVMStructTypeKind || !LLVMTypeIsSized(type))
        return;
    uint64_t hash = 0;
    for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
        hash = hash_type(hash_word(hash, LLVMOffsetOfElement(LLVMGetModuleDataLayout(job->module), type, i)),
                         LLVMStructGetTypeAtIndex(type, i));
    struct fingerprint_pair pair = {fingerprint_key(FINGERPRINT_LAYOUT, declaration_key(name_of(variable))),
                                    (uint32_t)(hash >> 32)};
    fingerprint_write(&job->fingerprints, &(struct fingerprint){FINGERPRINT_LAYOUT, true, pair, name_of(variable)});
}

void record_declarations(struct compilation *job) {
    FOR_EACH_FUNCTION (function, job->module) {
        LLVMValueRef call = LLVMIsDeclaration(function) && !LLVMGetIntrinsicID(function) ? find_call(function) : NULL;
        if (call)
            record(job, function, hash_call(call));
    }
    FOR_EACH_VARIABLE (variable, job->module) {
        if (!LLVMIsDeclaration(variable) || !LLVMGetFirstUse(variable) || is_class_data(name_of(variable)))
            continue;
        record(job, variable, hash_type(0, LLVMGlobalGetValueType(variable)));
        if (job->gaps & COVERS_SOURCE)
            record_members(job, variable);
    }
}
