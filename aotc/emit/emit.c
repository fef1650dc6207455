/* From optimised IR to the object: LLVM prints assembly, which is split and then handed back to LLVM's assembler. */
#include "aotc/embed/snapshot.h"
#include "aotc/ir/ir.h"

#include <llvm-c/Comdat.h>
#include <llvm-c/Support.h>
#include <strings.h>

static int append_code(struct compilation *job, LLVMTargetMachineRef machine, LLVMModuleRef module,
                       LLVMCodeGenFileType type, struct buffer *out) {
    char *message = NULL;
    LLVMMemoryBufferRef code = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &code))
        buffer_printf(&job->errors, "%s", message);
    LLVMDisposeMessage(message);
    if (code) {
        buffer_append(out, LLVMGetBufferStart(code), LLVMGetBufferSize(code));
        LLVMDisposeMemoryBuffer(code);
    }
    /* Bad assembly is only reported to the context's handler. */
    const char *cause = compilation_take_errors(job);
    if (cause)
        return fail(THAW_ECOMPILE, "%s: cannot be compiled; fix the code or its assembly: %s", job->name, cause);
    return out->failed ? fail_out_of_memory() : 0;
}

/* Setting up the passes of code generation is a sixth of a small compile, and assembly alone needs none of them. Only
 * an option, which holds for the whole process, can leave them out. */
static void skip_code_generation(bool skips) {
    const char *words[] = {"thaw", skips ? "-start-after=unpack-mi-bundles" : "-start-after="};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, NULL);
}

/* These options hold for the whole process too. Prefixes on the instructions before a jump cost less than a nop. */
static void align_jumps(bool aligns) {
    const char *words[] = {"thaw", "-x86-align-branch=fused+jcc+jmp+call+ret+indirect",
                           aligns ? "-x86-align-branch-boundary=32" : "-x86-align-branch-boundary=0",
                           aligns ? "-x86-pad-max-prefix-size=5" : "-x86-pad-max-prefix-size=0"};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, NULL);
}

/* The C API has no assembler, but a module may consist of assembly alone. */
static int assemble(struct compilation *job, const struct buffer *text, struct buffer *image) {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("", job->context);
    size_t length;
    const char *source = LLVMGetSourceFileName(job->module, &length);
    LLVMSetSourceFileName(module, source, length);
    LLVMSetTarget(module, LLVMGetTarget(job->module));
    LLVMSetModuleInlineAsm2(module, (const char *)text->bytes, text->size);
    job->is_assembling = true;
    skip_code_generation(true);
    if (job->options->aligns_jumps)
        align_jumps(true);
    int status = append_code(job, job->assembler, module, LLVMObjectFile, image);
    if (job->options->aligns_jumps)
        align_jumps(false);
    skip_code_generation(false);
    LLVMDisposeModule(module);
    return status;
}

static int try_to_finish(struct compilation *job, const struct listing *listing, bool *finished, struct buffer *out) {
    struct buffer text = {0}, image = {0};
    split_methods(job, listing, &text);
    int status = text.failed ? fail_out_of_memory() : assemble(job, &text, &image);
    buffer_free(&text);
    struct object object;
    if (!status)
        status = object_open(job->name, image.bytes, image.size, &object);
    if (!status) {
        *finished = survey_bodies(job, &object);
        if (*finished && !compilation_lacks_memory(job))
            finish_object(job, &image, &object, out);
        object_close(&object);
    }
    buffer_free(&image);
    return status;
}

static bool has_include_directive(const char *text, size_t length) {
    for (const char *at = text, *end = text + length; at < end && (at = memchr(at, '.', (size_t)(end - at))); at++)
        if (!strncasecmp(at, ".incbin", strlen(".incbin")) || !strncasecmp(at, ".include", strlen(".include")))
            return true;
    return false;
}

/* Searches the IR's inline assembly, because in the listing LLVM has replaced each directive by the file's contents. */
static bool includes_files(LLVMModuleRef module) {
    size_t length;
    const char *text = LLVMGetModuleInlineAsm(module, &length);
    bool includes = has_include_directive(text, length);
    FOR_EACH_FUNCTION (function, module) {
        FOR_EACH_INSTRUCTION (instruction, function) {
            bool calls = is_call(instruction) || LLVMIsACallBrInst(instruction);
            LLVMValueRef callee = calls ? LLVMGetCalledValue(instruction) : NULL;
            if (!callee || !LLVMIsAInlineAsm(callee))
                continue;
            text = LLVMGetInlineAsmAsmString(callee, &length);
            includes |= has_include_directive(text, length);
        }
    }
    return includes;
}

static void note_included_files(const struct compilation *job) {
    if (job->options->includes_files)
        *job->options->includes_files = includes_files(job->module);
}

/* False if the job is left to LLVM. */
static bool emit_without_llvm(struct compilation *job, struct buffer *out) {
    if (!job->options->write_image || job->options->optimisation != OPTIMISE_O0 || job->snapshot)
        return false;
    struct buffer image = {0};
    struct object object;
    bool is_written =
        job->options->write_image(job, &image) && !object_open(job->name, image.bytes, image.size, &object);
    if (is_written) {
        is_written = survey_bodies(job, &object);
        if (is_written && !compilation_lacks_memory(job))
            finish_object(job, &image, &object, out);
        object_close(&object);
    }
    buffer_free(&image);
    *job->options->fell_back = !is_written;
    return is_written;
}

int emit_object(struct compilation *job, struct buffer *out) {
    if (emit_without_llvm(job, out))
        return 0;
    separate_data(job); /* last, since its groups make a definition look overridable */
    note_included_files(job);
    struct buffer assembly = {0};
    struct listing listing = {0};
    list_deferred_methods(job, &assembly);
    int status = append_code(job, job->machine, job->module, LLVMAssemblyFile, &assembly);
    if (!status)
        status = listing_read(job, (const char *)assembly.bytes, assembly.size, &listing);
    if (!status) {
        pin_odd_assembly(job, &listing);
        hash_contents(job, &listing);
    }
    /* Each round that does not finish has pinned a method, and a second one is rare. */
    for (bool finished = false; !status && !finished;)
        status = try_to_finish(job, &listing, &finished, out);
    listing_free(&listing);
    buffer_free(&assembly);
    return status;
}

/*
 * Printing and assembling the text takes as long as the cheapest code generation itself, and a batch of first-tier
 * methods needs little of what splitting gives. A group gives each function and its switch tables sections of their
 * own. `nonlazybind` makes a call `call *name@GOTPCREL(%rip)`, which is as long as a table call; where LLVM loads the
 * address instead, it gets the stub.
 */
int emit_plain_object(struct compilation *job, struct buffer *out) {
    FOR_EACH_FUNCTION (function, job->module) {
        if (!LLVMGetIntrinsicID(function))
            add_attribute(function, "nonlazybind", 0);
        if (is_emitted(function))
            LLVMSetComdat(function, LLVMGetOrInsertComdat(job->module, name_of(function)));
    }
    return append_code(job, job->machine, job->module, LLVMObjectFile, out);
}

int emit_assembly(struct compilation *job, struct buffer *out) {
    note_included_files(job);
    return append_code(job, job->machine, job->module, LLVMAssemblyFile, out);
}

int emit_ir(struct compilation *job, struct buffer *out) {
    append_module_text(job->module, out);
    return out->failed ? fail_out_of_memory() : 0;
}
