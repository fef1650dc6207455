#include "jit/compile/handlers.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

/* Returns "" if the function has none. */
static const char *personality_of(LLVMValueRef function) {
    return LLVMHasPersonalityFn(function) ? name_of(LLVMGetPersonalityFn(function)) : "";
}

/* A `throw(T)` handler reacts to the breach of any specification, so it would also react to its new caller's. An empty
 * list stops every exception before that, and is how Rust aborts. */
static bool lists_allowed_types(LLVMValueRef landing_pad) {
    for (unsigned i = 0; i < LLVMGetNumClauses(landing_pad); i++) {
        LLVMTypeRef type = LLVMTypeOf(LLVMGetClause(landing_pad, i));
        if (LLVMGetTypeKind(type) == LLVMArrayTypeKind && LLVMGetArrayLength2(type))
            return true;
    }
    return false;
}

bool has_portable_handlers(LLVMValueRef function) {
    if (!LLVMHasPersonalityFn(function))
        return true;
    FOR_EACH_INSTRUCTION (instruction, function)
        if (LLVMIsALandingPadInst(instruction) && lists_allowed_types(instruction))
            return false;
    return is_one_of(personality_of(function), KNOWN_PERSONALITIES);
}

bool can_share_personality(LLVMValueRef caller, LLVMValueRef callee) {
    return !LLVMHasPersonalityFn(caller) || !LLVMHasPersonalityFn(callee) ||
           same_text(personality_of(caller), personality_of(callee));
}

/* LLVM finds `willreturn` only for a function that runs no unknown code and reaches no cancellation point. */
static bool never_unwinds(LLVMValueRef function) {
    return LLVMGetIntrinsicID(function) ||
           (has_attribute(function, "nounwind") && has_attribute(function, "willreturn"));
}

static void let_exceptions_out_of(LLVMValueRef function) {
    FOR_EACH_INSTRUCTION (call, function) {
        LLVMValueRef callee = direct_callee(call);
        if (is_call(call) && !LLVMIsAInlineAsm(LLVMGetCalledValue(call)) && !(callee && never_unwinds(callee)))
            LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, attribute_kind("nounwind"));
    }
    /* The optimiser would mark a function of the C library again by its name, even a cancellation point. */
    if (LLVMIsDeclaration(function) && has_attribute(function, "nounwind"))
        add_attribute(function, "nobuiltin", 0);
    remove_attribute(function, "nounwind");
}

void let_exceptions_through(LLVMModuleRef batch) {
    bool has_handlers = false;
    FOR_EACH_FUNCTION (function, batch)
        has_handlers |= LLVMHasPersonalityFn(function);
    FOR_EACH_FUNCTION (function, batch)
        if (has_handlers && !never_unwinds(function))
            let_exceptions_out_of(function);
}
