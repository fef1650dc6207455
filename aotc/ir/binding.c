/*
 * Says how symbols bind. A module for the loader may lie terabytes from all else and may be unloaded, whatever its IR
 * was made for. A file for a linker keeps the binding that its front end chose.
 */
#include "aotc/compilation.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/frames.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Comdat.h>

enum { UWTABLE_ASYNCHRONOUS = 2, PIC_LEVEL_BIG = 2, TAIL_CONVENTION = 18, SWIFT_TAIL_CONVENTION = 20 };

static LLVMMetadataRef flag_value(struct compilation *job, unsigned value) {
    return LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(job->context), value, false));
}

/* A module flag is {behaviour, key, value}. */
void set_module_flag(struct compilation *job, const char *key, unsigned value) {
    if (!LLVMGetModuleFlag(job->module, key, strlen(key))) {
        if (value)
            LLVMAddModuleFlag(job->module, LLVMModuleFlagBehaviorOverride, key, strlen(key), flag_value(job, value));
        return;
    }
    unsigned count = LLVMGetNamedMetadataNumOperands(job->module, "llvm.module.flags");
    LLVMValueRef *flags = compilation_allocate(job, count * sizeof(LLVMValueRef));
    if (!flags)
        return;
    LLVMGetNamedMetadataOperands(job->module, "llvm.module.flags", flags);
    for (unsigned i = 0; i < count; i++) {
        unsigned length;
        const char *name = LLVMGetMDString(LLVMGetOperand(flags[i], 1), &length);
        if (length == strlen(key) && memcmp(name, key, length) == 0)
            LLVMReplaceMDNodeOperandWith(flags[i], 2, flag_value(job, value));
    }
}

/* The C API cannot set dso_local. Hidden visibility sets it, and restoring the visibility does not clear it. */
static void make_dso_local(LLVMValueRef global) {
    LLVMVisibility visibility = LLVMGetVisibility(global);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetVisibility(global, visibility);
}

/* A weak definition is a linkonce one that the optimiser may not discard. */
static void keep_if_linkonce(LLVMValueRef global) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    if (linkage == LLVMLinkOnceODRLinkage || linkage == LLVMLinkOnceAnyLinkage)
        LLVMSetLinkage(global, linkage == LLVMLinkOnceODRLinkage ? LLVMWeakODRLinkage : LLVMWeakAnyLinkage);
}

/* The flag of clang's that the function's attributes ask for, if table calls cannot honour it; or NULL. */
static const char *hardening_of(LLVMValueRef function) {
    static const struct {
        const char *feature, *flag;
    } hardenings[] = {{"+retpoline", "-mretpoline"},
                      {"+seses", "-mseses"},
                      {"+lvi-load-hardening", "-mlvi-hardening"},
                      {"+lvi-cfi", "-mlvi-cfi"},
                      {"+harden-sls-ijmp", "-mharden-sls"}};
    if (has_attribute(function, "speculative_load_hardening"))
        return "-mspeculative-load-hardening";
    unsigned length;
    const char *features = string_attribute(function, "target-features", &length);
    for (size_t i = 0; features && i < COUNT_OF(hardenings); i++)
        if (memmem(features, length, hardenings[i].feature, strlen(hardenings[i].feature)))
            return hardenings[i].flag;
    return has_attribute(function, "fn_ret_thunk_extern") ? "-mfunction-return" : NULL;
}

/* Stubs, table calls and the trampoline branch and return with no thunk and no fence. */
static int refuse_hardened_branches(const struct compilation *job) {
    FOR_EACH_FUNCTION (function, job->module) {
        const char *flag = is_emitted(function) ? hardening_of(function) : NULL;
        if (flag)
            return fail(THAW_EUNSUPPORTED,
                        "%s: '%s' is compiled with %s, which Thaw cannot honour, since its table calls are plain "
                        "indirect branches; leave the flag out, or build the file as native code",
                        job->name, name_of(function), flag);
    }
    return 0;
}

int bind_definitions(struct compilation *job) {
    int status = job->input_count ? refuse_hardened_branches(job) : 0; /* a JIT batch has no input */
    if (status)
        return status;
    if (job->options->binding == BIND_EXECUTABLE) {
        set_module_flag(job, "PIC Level", PIC_LEVEL_BIG);
        set_module_flag(job, "PIE Level", PIC_LEVEL_BIG);
    }
    if (job->options->binding != BIND_LOCALLY)
        return 0;
    set_module_flag(job, "PIE Level", 0);
    set_module_flag(job, "direct-access-external-data", 0);
    FOR_EACH_GLOBAL (global, job->module) {
        if (job->options->keeps_linkonce)
            keep_if_linkonce(global);
        if (is_strong(global) && !LLVMIsAGlobalIFunc(global))
            make_dso_local(global);
        if (LLVMIsAGlobalVariable(global) && LLVMIsThreadLocal(global))
            LLVMSetThreadLocalMode(global, LLVMGeneralDynamicTLSModel);
    }
    return 0;
}

static bool may_lie_elsewhere(LLVMValueRef global) {
    return !is_local(global) && !is_strong(global);
}

/* Declares a twin: a second global for the same symbol. "\1name" and "name" differ in IR but not in assembly. */
static LLVMValueRef declare_twin(struct compilation *job, LLVMValueRef global) {
    size_t length;
    bool unmangled = LLVMGetValueName2(global, &length)[0] == '\1';
    const char *name = compilation_keep(job, unmangled ? "" : "\1", name_of(global), length - unmangled);
    if (LLVMGetNamedFunction(job->module, name) || LLVMGetNamedGlobal(job->module, name))
        return NULL;
    LLVMValueRef twin = declare_like(job->module, global, name);
    if (LLVMGetLinkage(global) == LLVMExternalWeakLinkage)
        LLVMSetLinkage(twin, LLVMExternalWeakLinkage);
    return twin;
}

/* Calls need the callee's attributes, and aliases and personalities need the definition, so they cannot use a twin. */
static bool needs_original(LLVMUseRef use) {
    return is_callee_use(use) || LLVMIsAGlobalValue(LLVMGetUser(use));
}

static bool is_aliased(LLVMValueRef value) {
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAGlobalAlias(user) || (LLVMIsAConstantExpr(user) && is_aliased(user)))
            return true;
    }
    return false;
}

/* The code generator takes a twin for an object of its own, and would reorder it with the variable's other names. */
static bool is_variable_with_two_names(LLVMValueRef global) {
    return LLVMGetTypeKind(LLVMGlobalGetValueType(global)) != LLVMFunctionTypeKind &&
           (LLVMIsAGlobalAlias(global) || is_aliased(global));
}

/* The C API cannot clear dso_local, so addresses are taken from a twin, which goes through the GOT. */
static void address_through_got(struct compilation *job, LLVMValueRef global) {
    bool addressed = false;
    FOR_EACH_USE (use, global) {
        if (LLVMIsABlockAddress(LLVMGetUser(use)))
            return;
        addressed |= !needs_original(use);
    }
    LLVMValueRef twin = addressed && !is_variable_with_two_names(global) ? declare_twin(job, global) : NULL;
    if (!twin)
        return;
    LLVMReplaceAllUsesWith(global, twin);
    for (LLVMUseRef use = LLVMGetFirstUse(twin), next; use; use = next) {
        next = LLVMGetNextUse(use);
        if (!needs_original(use))
            continue;
        LLVMValueRef user = LLVMGetUser(use);
        unsigned operand = (unsigned)LLVMGetNumOperands(user) - 1;
        while (LLVMGetOperandUse(user, operand) != use)
            operand--;
        LLVMSetOperand(user, operand, global);
    }
}

static void reach_imports_from_afar(struct compilation *job) {
    struct buffer imports = {0}; /* listed first, because twins join the module */
    FOR_EACH_GLOBAL (global, job->module)
        if (may_lie_elsewhere(global) && LLVMGetVisibility(global) != LLVMHiddenVisibility &&
            !starts_with(name_of(global), "llvm."))
            buffer_append(&imports, &global, sizeof(LLVMValueRef));
    FOR_EACH (LLVMValueRef, import, &imports)
        address_through_got(job, *import);
    job->out_of_memory |= imports.failed;
    buffer_free(&imports);
}

static bool is_called_within_module(LLVMValueRef function) {
    return is_local(function) || LLVMGetFirstUse(function) || has_attribute(function, NEARBY_ATTRIBUTE);
}

/* If only another module can call the function, that module keeps alive what a parameter points to. */
static bool may_point_into_module(LLVMValueRef function, LLVMValueRef value) {
    return may_point_somewhere(value) && (!LLVMIsAArgument(value) || is_called_within_module(function));
}

static bool promises_tail_calls(LLVMValueRef call) {
    unsigned convention = LLVMGetInstructionCallConv(call);
    return convention == LLVMGHCCallConv || convention == LLVMHiPECallConv || convention == TAIL_CONVENTION ||
           convention == SWIFT_TAIL_CONVENTION;
}

static bool is_address_of_variable(LLVMValueRef value) {
    while (LLVMIsAGetElementPtrInst(value) ||
           (LLVMIsAConstantExpr(value) && LLVMGetConstOpcode(value) == LLVMGetElementPtr))
        value = LLVMGetOperand(value, 0);
    return LLVMIsAGlobalVariable(value);
}

/*
 * Recognises an entry point that tail-calls its caller's callback. A threaded interpreter's handlers also tail-call
 * through pointers, but without end, so those calls must stay jumps, and pagein/proof/loans.h covers them. A callback
 * that has the caller's own type and several parameters is taken for such a handler.
 */
static bool calls_back(LLVMValueRef function, LLVMValueRef call) {
    return LLVMIsAArgument(LLVMGetCalledValue(call)) && !is_called_within_module(function) &&
           (LLVMGetCalledFunctionType(call) != LLVMGlobalGetValueType(function) || LLVMCountParams(function) == 1);
}

static bool lends(LLVMValueRef function, LLVMValueRef call, LLVMValueRef argument) {
    LLVMValueRef callee = direct_callee(call);
    if (!callee)
        return is_address_of_variable(argument) && calls_back(function, call);
    return may_lie_elsewhere(callee) && !has_attribute(callee, NEARBY_ATTRIBUTE) &&
           may_point_into_module(function, argument);
}

/* An unloaded module stays mapped while a return address points into it. A tail call such as `return puts("text")`
 * would leave none, and the text could be unmapped while puts() reads it. */
static void keep_frames_under_imports(LLVMValueRef function) {
    FOR_EACH_INSTRUCTION (call, function) {
        if (!LLVMIsACallInst(call) || LLVMGetTailCallKind(call) != LLVMTailCallKindTail || promises_tail_calls(call))
            continue;
        for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
            if (lends(function, call, LLVMGetOperand(call, i)))
                LLVMSetTailCallKind(call, LLVMTailCallKindNone);
    }
}

int bind_references(struct compilation *job) {
    bool locally = job->options->binding == BIND_LOCALLY;
    FOR_EACH_FUNCTION (function, job->module) {
        /* A call through the GOT would reach the stub, where a direct one becomes a table call. */
        if (locally || is_emitted(function))
            remove_attribute(function, "nonlazybind");
        if (locally && is_emitted(function)) {
            add_attribute(function, "uwtable", UWTABLE_ASYNCHRONOUS);
            keep_frames_under_imports(function);
        }
    }
    if (locally && !job->options->is_plain)
        reach_imports_from_afar(job);
    return 0;
}
