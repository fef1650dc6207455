/*
 * Turns the IR of a host's runtime into what later compiles may inline from: see runtimes.c.
 *
 * The host has this code already, with its own static variables, which nothing else can name. A copy of a function that
 * uses one would get a second variable. So a static global is copied only if nothing can tell the copy from the
 * original. Any other is *confined*, and whatever refers to it is not offered.
 */
#include "aotc/compilation.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"

#include <llvm-c/BitWriter.h>
#include <llvm-c/Comdat.h>
#include <llvm-c/DebugInfo.h>

/* Each compile that calls an offered function reads and optimises it, and LLVM rarely inlines a larger one. */
enum { LARGEST_OFFER = 1000 };

int keep_copies_for_inlining(struct compilation *job) {
    LLVMStripModuleDebugInfo(job->module);
    FOR_EACH_GLOBAL (global, job->module) {
        LLVMLinkage linkage = LLVMGetLinkage(global);
        if (linkage == LLVMAvailableExternallyLinkage)
            LLVMSetLinkage(global, LLVMExternalLinkage);
        else if (linkage == LLVMLinkOnceODRLinkage)
            LLVMSetLinkage(global, LLVMWeakODRLinkage);
    }
    return 0;
}

/* The host has run the constructors, and has assembled the assembly. */
static void remove_side_effects(LLVMModuleRef module) {
    LLVMSetModuleInlineAsm2(module, "", 0);
    for (LLVMValueRef variable = LLVMGetFirstGlobal(module), next; variable; variable = next) {
        next = LLVMGetNextGlobal(variable);
        if (LLVMGetLinkage(variable) == LLVMAppendingLinkage)
            LLVMDeleteGlobal(variable);
    }
}

/* An alias or ifunc cannot become a declaration, so one takes its name and its uses, and it is left as dead code. */
static void declare_indirect_symbols(struct compilation *job) {
    FOR_EACH_GLOBAL (global, job->module) {
        if (is_local(global) || !(LLVMIsAGlobalAlias(global) || LLVMIsAGlobalIFunc(global)))
            continue;
        size_t length;
        const char *name = LLVMGetValueName2(global, &length);
        name = compilation_keep(job, "", name, length);
        LLVMSetValueName2(global, "", 0);
        LLVMReplaceAllUsesWith(global, declare_like(job->module, global, name));
        LLVMSetLinkage(global, LLVMPrivateLinkage);
    }
}

static bool can_be_copied(LLVMValueRef local) {
    bool has_identity = LLVMGetUnnamedAddress(local) == LLVMNoUnnamedAddr;
    if (!LLVMIsAFunction(local))
        return LLVMIsAGlobalVariable(local) && LLVMIsGlobalConstant(local) && !has_identity;
    FOR_EACH_USE (use, local)
        if (!is_callee_use(use) && (has_identity || LLVMIsABlockAddress(LLVMGetUser(use))))
            return false;
    return true;
}

static bool is_worth_offering(LLVMValueRef global) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    if (linkage != LLVMExternalLinkage && linkage != LLVMWeakODRLinkage)
        return false;
    if (!LLVMIsAFunction(global))
        return LLVMIsGlobalConstant(global) && !LLVMIsExternallyInitialized(global);
    FOR_EACH_USE (use, global)
        if (LLVMIsABlockAddress(LLVMGetUser(use)))
            return false;
    /* The host need not have a copy of a C++ inline function, so its callers take one along, however large. */
    return linkage == LLVMWeakODRLinkage || has_attribute(global, "alwaysinline") ||
           (!has_attribute(global, "noinline") && count_instructions(global) <= LARGEST_OFFER);
}

/* Marks a global whose definition is to go. The linkage is the mark, since "elim-avail-extern" acts on it. A local
 * global is confined from then on, so it joins `pending`. */
static void withhold(LLVMValueRef global, struct buffer *pending) {
    if (LLVMGetLinkage(global) == LLVMAvailableExternallyLinkage)
        return;
    if (is_local(global))
        buffer_append(pending, &global, sizeof(LLVMValueRef));
    LLVMSetLinkage(global, LLVMAvailableExternallyLinkage);
}

static void withhold_users(LLVMValueRef value, struct buffer *pending) {
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAInstruction(user))
            withhold(LLVMGetBasicBlockParent(LLVMGetInstructionParent(user)), pending);
        else if (LLVMIsAGlobalValue(user))
            withhold(user, pending);
        else
            withhold_users(user, pending);
    }
}

static int withhold_definitions(struct compilation *job) {
    struct buffer pending = {0};
    FOR_EACH_GLOBAL (global, job->module) {
        if (LLVMIsAGlobalObject(global))
            LLVMSetComdat(global, NULL);
        if (!LLVMIsDeclaration(global) && !(is_local(global) ? can_be_copied(global) : is_worth_offering(global)))
            withhold(global, &pending);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&pending, LLVMValueRef); i++)
        withhold_users(BUFFER_ITEMS(&pending, LLVMValueRef)[i], &pending);
    FOR_EACH (LLVMValueRef, confined, &pending)
        LLVMSetLinkage(*confined, LLVMPrivateLinkage);
    job->out_of_memory |= pending.failed;
    buffer_free(&pending);
    return run_llvm_passes(job, "elim-avail-extern,globaldce");
}

static void offer(LLVMValueRef global, struct buffer *out) {
    bool is_function = LLVMIsAFunction(global);
    bool is_inline = is_function && LLVMGetLinkage(global) == LLVMWeakODRLinkage;
    LLVMSetLinkage(global, is_inline ? LLVMLinkOnceODRLinkage : LLVMAvailableExternallyLinkage);
    bool is_always = is_inline || (is_function && has_attribute(global, "alwaysinline"));
    buffer_append(out, &(char){is_always ? OFFER_ALWAYS : OFFER_TO_OPTIMISER}, 1);
    buffer_append_string(out, name_of(global));
}

int emit_runtime(struct compilation *job, struct buffer *out) {
    remove_side_effects(job->module);
    declare_indirect_symbols(job);
    int status = withhold_definitions(job);
    if (status)
        return status;
    FOR_EACH_GLOBAL (global, job->module) {
        /* What was hidden in the host lies far from a loaded module. */
        LLVMSetVisibility(global, LLVMDefaultVisibility);
        if (!is_local(global) && !LLVMIsDeclaration(global))
            offer(global, out);
    }
    if (!out->size && job->options->warnings)
        buffer_printf(job->options->warnings,
                      "%s: warning: nothing in it can be inlined; compile it with -O1 or more, and see that its "
                      "functions use no static variable\n",
                      job->name);
    buffer_append_string(out, "");
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(job->module);
    buffer_append(out, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode));
    LLVMDisposeMemoryBuffer(bitcode);
    return out->failed ? fail_out_of_memory() : 0;
}
