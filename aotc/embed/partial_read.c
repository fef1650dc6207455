/*
 * Parsing and verifying a large module takes as long as compiling the half of it that runs, and a lazy object needs no
 * body. So only the functions that might have to be compiled at once are read. The others are taken to be separable,
 * and are verified when they are first called. Any doubt leaves the module to be read in the usual way.
 */
#include "aotc/embed/snapshot.h"

#include "aotc/embed/bitstream.h"
#include "aotc/embed/early.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Comdat.h>

/* From this size on, functions may be left unread. */
enum { LARGE_BITCODE = 512 << 10 };

static bool says_true(LLVMValueRef function, const char *name) {
    unsigned length;
    const char *value = string_attribute(function, name, &length);
    return length && *value == 't';
}

/* Whether the module comes straight from a front end, which leaves it to the optimiser to find the tail calls. */
static bool awaits_optimiser(const struct compilation *job, LLVMModuleRef module) {
    if (job->options->optimisation == OPTIMISE_O0 || !LLVMGetNamedMetadataNumOperands(module, "llvm.ident") ||
        was_optimised(module))
        return false;
    FOR_EACH_FUNCTION (function, module)
        if (is_emitted(function) && !has_attribute(function, "optnone"))
            return true;
    return false;
}

/* Whether the module has a global that needs the optimiser, or that makes the functions which use it inseparable. */
static bool has_complications(const struct compilation *job, LLVMModuleRef module) {
    FOR_EACH_GLOBAL (global, module) {
        if (is_local(global) && LLVMIsAGlobalObject(global) && LLVMGetComdat(global))
            return true;
        if (LLVMIsAFunction(global) &&
            (is_tied_intrinsic(global) || observes_optimiser(global) || has_attribute(global, "alwaysinline") ||
             has_attribute(global, "instrument-function-entry") || says_true(global, "no-signed-zeros-fp-math")))
            return true;
    }
    return needs_compiling_whole(job, module) || awaits_optimiser(job, module);
}

static bool must_be_read(struct compilation *job, LLVMValueRef function, struct function_summary summary) {
    return summary.has_odd_constants || LLVMGetFirstBasicBlock(function) || !is_emitted(function) ||
           reason_to_pin(job, function) || !survey_function(function, &(uint64_t){0});
}

static bool read_doubtful_functions(struct compilation *job, LLVMModuleRef module, const struct buffer *summaries) {
    const struct function_summary *summary = BUFFER_ITEMS(summaries, struct function_summary);
    size_t left = BUFFER_COUNT(summaries, struct function_summary), size = 0;
    FOR_EACH_FUNCTION (function, module)
        left -= !LLVMIsDeclaration(function);
    if (left)
        return false;
    LLVMPassManagerRef reader = LLVMCreateFunctionPassManagerForModule(module);
    FOR_EACH_FUNCTION (function, module) {
        if (LLVMIsDeclaration(function))
            continue;
        if (must_be_read(job, function, *summary)) {
            size += summary->size;
            LLVMRunFunctionPassManager(reader, function);
        }
        summary++;
    }
    LLVMDisposePassManager(reader);
    return size <= job->inputs->size / EAGER_SHARE;
}

/* Replaces an unread function by one with an empty body. The C API has no other way to drop a body that is unread. */
static LLVMValueRef stand_in_for(struct compilation *job, LLVMValueRef function, LLVMBuilderRef builder) {
    LLVMValueRef stand_in = LLVMAddFunction(LLVMGetGlobalParent(function), "", LLVMGlobalGetValueType(function));
    job->out_of_memory |= !copy_function_attributes(function, stand_in);
    LLVMSetLinkage(stand_in, LLVMGetLinkage(function));
    LLVMSetVisibility(stand_in, LLVMGetVisibility(function));
    LLVMSetAlignment(stand_in, LLVMGetAlignment(function));
    LLVMSetComdat(stand_in, LLVMGetComdat(function));
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(job->context, stand_in, ""));
    LLVMBuildUnreachable(builder);
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    name = compilation_keep(job, "", name, length);
    LLVMReplaceAllUsesWith(function, stand_in);
    LLVMDeleteFunction(function);
    LLVMSetValueName2(stand_in, name, strlen(name));
    return stand_in;
}

static void replace_unread_functions(struct compilation *job, LLVMModuleRef module) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(job->context);
    FOR_EACH_GLOBAL (global, module)
        buffer_append(&job->partial_globals, &global, sizeof(LLVMValueRef));
    FOR_EACH (LLVMValueRef, global, &job->partial_globals)
        if (LLVMIsAFunction(*global) && !LLVMIsDeclaration(*global) && !LLVMGetFirstBasicBlock(*global))
            *global = stand_in_for(job, *global, builder);
    LLVMDisposeBuilder(builder);
    job->out_of_memory |= job->partial_globals.failed;
}

int read_partially(struct compilation *job) {
    const struct compile_input *input = job->inputs;
    if (!job->options->laziness || job->options->reads_everything || job->input_count != 1 || job->options->features ||
        job->options->runtime_count || input->size < LARGE_BITCODE)
        return 0;
    struct buffer summaries = {0};
    LLVMModuleRef module = NULL;
    if (summarise_functions(input->bytes, input->size, TRAP_FUNCTION, &summaries))
        module = read_bitcode_lazily(job->context, input->bytes, input->size);
    if (module && !has_complications(job, module) && read_doubtful_functions(job, module, &summaries))
        replace_unread_functions(job, module);
    buffer_free(&summaries);
    if (job->partial_globals.size && !LLVMVerifyModule(module, LLVMReturnStatusAction, NULL)) {
        job->module = module;
        return 0;
    }
    if (module)
        LLVMDisposeModule(module);
    job->partial_globals.size = 0;
    compilation_take_errors(job);
    return 0;
}
