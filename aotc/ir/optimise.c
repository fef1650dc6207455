/* Runs the passes that clang would, but keeps them from looking into functions that are marked as replaceable. */
#include "aotc/compilation.h"
#include "aotc/embed/snapshot.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#define REPLACEABLE_ATTRIBUTE "thaw-replaceable"
#define REPLACEABLE_ANNOTATION "thaw_replaceable"

/* The name also decides whether the vectorisers run, whatever the pass builder's options say. */
static const char *choose_pipeline(struct compilation *job) {
    static const char *const stages[] = {
        [NOT_LINK_TIME] = "default", [BEFORE_LINK] = "lto-pre-link", [AT_LINK] = "lto"};
    static const char levels[] = {
        [OPTIMISE_NOTHING] = '0', [OPTIMISE_O0] = '0', [OPTIMISE_O1] = '1', [OPTIMISE_O2] = '2',
        [OPTIMISE_O3] = '3',      [OPTIMISE_OS] = 's', [OPTIMISE_OZ] = 'z'};
    const struct compile_options *options = job->options;
    return options->passes
               ? options->passes
               : compilation_format(job, "%s<O%c>", stages[options->link_time], levels[options->optimisation]);
}

bool is_replaceable(LLVMValueRef function) {
    return has_attribute(function, REPLACEABLE_ATTRIBUTE);
}

static bool says_replaceable(LLVMValueRef string) {
    LLVMValueRef text = LLVMIsAGlobalVariable(string) ? LLVMGetInitializer(string) : NULL;
    if (!text || !LLVMIsAConstantDataArray(text) || !LLVMIsConstantString(text))
        return false;
    size_t size;
    const char *bytes = LLVMGetAsString(text, &size);
    return size == sizeof REPLACEABLE_ANNOTATION && memcmp(bytes, REPLACEABLE_ANNOTATION, size) == 0;
}

/* clang lists `annotate` attributes as {function, text, file, line, arguments}. */
static void read_annotations(LLVMModuleRef module) {
    LLVMValueRef variable = LLVMGetNamedGlobal(module, "llvm.global.annotations");
    LLVMValueRef list = variable ? LLVMGetInitializer(variable) : NULL;
    for (int i = 0; list && i < LLVMGetNumOperands(list); i++) {
        LLVMValueRef item = LLVMGetOperand(list, (unsigned)i);
        if (LLVMGetNumOperands(item) >= 2 && LLVMIsAFunction(LLVMGetOperand(item, 0)) &&
            says_replaceable(LLVMGetOperand(item, 1)))
            add_attribute(LLVMGetOperand(item, 0), REPLACEABLE_ATTRIBUTE, 0);
    }
}

struct hidden {
    LLVMValueRef function;
    LLVMLinkage linkage;
};

/* No pass draws a conclusion from the body of a weak function, changes its signature or deletes it. */
static void hide_replaceable(LLVMModuleRef module, struct buffer *hidden) {
    read_annotations(module);
    FOR_EACH_FUNCTION (function, module) {
        if (!is_replaceable(function))
            continue;
        remove_attribute(function, "alwaysinline");
        add_attribute(function, "noinline", 0);
        if (!is_emitted(function))
            continue;
        buffer_append(hidden, &(struct hidden){function, LLVMGetLinkage(function)}, sizeof(struct hidden));
        LLVMSetLinkage(function, LLVMWeakAnyLinkage);
    }
}

/* Setting up the passes of O0 would be a fair part of a small compile, and most IR gives them nothing to do. */
static bool needs_passes(const struct compilation *job) {
    if (job->options->passes)
        return *job->options->passes;
    if (job->options->optimisation > OPTIMISE_O0 || job->options->link_time == AT_LINK)
        return true;
    FOR_EACH_FUNCTION (function, job->module)
        if (has_attribute(function, "alwaysinline") || has_attribute(function, "instrument-function-entry") ||
            starts_with(name_of(function), "llvm.coro."))
            return true;
    return false;
}

int run_llvm_passes(struct compilation *job, const char *pipeline) {
    enum optimisation level = job->options->optimisation;
    bool unrolls = job->options->unrolling ? job->options->unrolling == UNROLL_LOOPS : level > OPTIMISE_O1;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopUnrolling(options, unrolls);
    LLVMPassBuilderOptionsSetLoopInterleaving(options, unrolls);
    LLVMErrorRef error = LLVMRunPasses(job->module, pipeline, job->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        set_failure("%s: LLVM %d cannot run the passes '%s': %s; 'opt --print-passes' lists those that it has",
                    job->name, LLVM_VERSION_MAJOR, pipeline, message);
        LLVMDisposeErrorMessage(message);
        return THAW_EINVAL;
    }
    const char *cause = compilation_take_errors(job);
    return cause ? fail(THAW_ECOMPILE, "%s: cannot be optimised; fix the code: %s", job->name, cause) : 0;
}

int optimise(struct compilation *job) {
    struct buffer hidden = {0};
    int status = narrow_optimisation(job);
    hide_replaceable(job->module, &hidden);
    statics_begin(job);
    if (hidden.failed)
        status = fail_out_of_memory();
    if (!status && needs_passes(job)) {
        inlining_begin(job);
        const char *pipeline = choose_pipeline(job);
        status = job->out_of_memory ? fail_out_of_memory() : run_llvm_passes(job, pipeline);
    }
    FOR_EACH (const struct hidden, one, &hidden)
        LLVMSetLinkage(one->function, one->linkage);
    end_narrowed_optimisation(job);
    statics_end(job);
    buffer_free(&hidden);
    /* A host's own pipeline may strip names. */
    return !status && job->options->passes ? name_the_unnamed(job) : status;
}

/* The pass leaves the call that is to become an instruction marked as touching no memory. */
static void finish_square_roots(LLVMModuleRef module, const char *name, LLVMTypeRef type) {
    static const char intrinsic[] = "llvm.sqrt";
    LLVMValueRef function = LLVMGetNamedFunction(module, name);
    if (!function || is_emitted(function))
        return;
    for (LLVMUseRef use = LLVMGetFirstUse(function), next; use; use = next) {
        next = LLVMGetNextUse(use);
        LLVMValueRef call = LLVMGetUser(use);
        if (!LLVMIsACallInst(call) || !is_callee_use(use) ||
            LLVMGetCalledFunctionType(call) != LLVMFunctionType(type, &type, 1, false) ||
            LLVMGetCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, attribute_kind("nobuiltin")))
            continue;
        LLVMAttributeRef memory =
            LLVMGetCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, attribute_kind("memory"));
        unsigned id = LLVMLookupIntrinsicID(intrinsic, strlen(intrinsic));
        if (memory && !LLVMGetEnumAttributeValue(memory))
            LLVMSetOperand(call, 1, LLVMGetIntrinsicDeclaration(module, id, &type, 1));
    }
}

/*
 * These passes belong to code generation, but there the C API does not tell them which C library there is. LLVM 22
 * then assumes a standard one, which lacks bcmp, and older versions assume none.
 */
int expand_library_calls(struct compilation *job) {
    static const char *const expandable[] = {"memcmp", "bcmp", "sqrt", "sqrtf"};
    bool worthwhile = job->options->optimisation > OPTIMISE_O0;
    for (size_t i = 0; job->options->optimisation == OPTIMISE_NOTHING && i < COUNT_OF(expandable); i++)
        worthwhile |= LLVMGetNamedFunction(job->module, expandable[i]) != NULL;
    if (!worthwhile)
        return 0;
    if (LLVM_VERSION_MAJOR >= 22)
        return run_llvm_passes(job, "function(mergeicmps,expand-memcmp)");
    int status = run_llvm_passes(job, "function(mergeicmps,expand-memcmp,partially-inline-libcalls)");
    finish_square_roots(job->module, "sqrt", LLVMDoubleTypeInContext(job->context));
    finish_square_roots(job->module, "sqrtf", LLVMFloatTypeInContext(job->context));
    return status;
}
