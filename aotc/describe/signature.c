/* Records what each method's callers rely on, so that a later version can be checked against them. */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/hash.h"

#include <stdio.h>
#include <string.h>

/* Of a function's own attributes, those that change its callers' code. */
static const char *const promises[] = {"memory", "nounwind", "noreturn",  "willreturn",
                                       "nofree", "nosync",   "norecurse", "returns_twice"};

static const char *signature_of(struct compilation *job, LLVMValueRef function) {
    char convention[16] = "";
    if (LLVMGetFunctionCallConv(function) != LLVMCCallConv)
        snprintf(convention, sizeof convention, "cc%u ", LLVMGetFunctionCallConv(function));
    char *type = LLVMPrintTypeToString(LLVMGlobalGetValueType(function));
    job->out_of_memory |= !type;
    const char *signature = type ? compilation_keep(job, convention, type, strlen(type)) : "";
    LLVMDisposeMessage(type);
    return signature;
}

/*
 * The C API cannot read every attribute, `range` for one, but it can print them. Printing costs as much as the module
 * is large, so the attributes are put on a declaration in an empty one.
 */
static uint64_t assumed_hash(struct compilation *job, LLVMModuleRef scratch, LLVMValueRef function,
                             struct buffer *room) {
    LLVMValueRef declaration = LLVMAddFunction(scratch, "f", LLVMGlobalGetValueType(function));
    for (size_t i = 0; i < COUNT_OF(promises); i++) {
        LLVMAttributeRef promise =
            LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_kind(promises[i]));
        if (promise)
            LLVMAddAttributeAtIndex(declaration, LLVMAttributeFunctionIndex, promise);
    }
    copy_attributes_at(function, declaration, LLVMAttributeReturnIndex, room);
    uint64_t hash = 0, promised = (has_attribute(function, "noreturn") ? PROMISE_NO_RETURN : 0) |
                                  (has_attribute(function, "nounwind") ? PROMISE_NO_UNWIND : 0);
    for (unsigned i = 0; i < LLVMCountParams(function); i++) {
        copy_attributes_at(function, declaration, i + 1, room);
        /* Callers pass poison for a parameter that is dead, or was replaced by a constant. */
        bool is_dead = !LLVMGetFirstUse(LLVMGetParam(function, i)) && !is_replaceable(function);
        hash = hash_word(hash, is_dead);
        promised |= is_dead && i < PROMISE_SHIFT ? (uint64_t)PROMISE_DEAD_PARAMETER << i : 0;
    }
    char *text = LLVMPrintValueToString(declaration);
    job->out_of_memory |= !text;
    hash = text ? hash_bytes(hash, text, strlen(text)) : 0;
    LLVMDisposeMessage(text);
    LLVMDeleteFunction(declaration);
    return promised << PROMISE_SHIFT | hash >> (64 - PROMISE_SHIFT);
}

int describe_signatures(struct compilation *job) {
    LLVMModuleRef scratch = LLVMModuleCreateWithNameInContext("", job->context);
    struct buffer room = {0};
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        method->record.signature = signature_of(job, method->function);
        method->record.assumed_hash = assumed_hash(job, scratch, method->function, &room);
    }
    job->out_of_memory |= room.failed;
    buffer_free(&room);
    LLVMDisposeModule(scratch);
    return 0;
}
