/* Parses and verifies the inputs, and merges them into one module for this machine. */
#include "aotc/compilation.h"
#include "aotc/describe/front_end.h"
#include "aotc/describe/layouts.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm/Config/llvm-config.h>

static int parse_bitcode(struct compilation *job, const struct compile_input *input, LLVMModuleRef *module) {
    LLVMMemoryBufferRef bytes = LLVMCreateMemoryBufferWithMemoryRange(input->bytes, input->size, input->name, false);
    LLVMBool failed = LLVMParseBitcodeInContext2(job->context, bytes, module);
    LLVMDisposeMemoryBuffer(bytes);
    const char *cause = compilation_take_errors(job);
    if (!failed)
        return 0;
    long major = bitcode_llvm_version(input);
    if (major > LLVM_VERSION_MAJOR)
        return fail(THAW_EVERSION,
                    "%s: bitcode from LLVM %ld, which is newer than Thaw's LLVM %d; "
                    "make it with an older compiler, or build Thaw with LLVM %ld",
                    input->name, major, LLVM_VERSION_MAJOR, major);
    return fail(THAW_ECOMPILE, "%s: the bitcode is cut or damaged (%s); generate it again", input->name,
                cause ? cause : "no cause given");
}

static int parse_text(struct compilation *job, const struct compile_input *input, LLVMModuleRef *module) {
    size_t skip = byte_order_mark_size(input->bytes, input->size);
    const char *text = input->size ? (const char *)input->bytes + skip : "";
    if (memchr(text, 0, input->size - skip))
        return fail(THAW_EFORMAT, "%s: neither LLVM bitcode nor IR text in UTF-8; give C, C++, .ll or .bc",
                    input->name);
    if (ends_with(input->name, ".s") || ends_with(input->name, ".S"))
        return fail(THAW_EUNSUPPORTED, "%s: assembly has no methods that Thaw could manage; link it in with thaw-cc",
                    input->name);
    LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, input->size - skip, input->name);
    char *message = NULL;
    if (!LLVMParseIRInContext(job->context, copy, module, &message)) /* takes the copy */
        return 0;
    if (!message)
        return fail_out_of_memory();
    /* The message is `file:line:column: error: cause`, then the line itself. */
    int headline = (int)strcspn(message, "\n");
    set_failure("%.*s; fix the IR, which LLVM %d must be able to read%.*s", headline, message, LLVM_VERSION_MAJOR,
                trimmed_length(message + headline), message + headline);
    LLVMDisposeMessage(message);
    return THAW_ECOMPILE;
}

/* A triple is ARCHITECTURE-VENDOR-SYSTEM-LIBRARY, with any but the first left out. The IR spells out every type and
 * call, so neither the vendor nor the C library changes the code, and code for no system at all runs on Linux too. */
static bool runs_here(const char *triple) {
    if (!is_one_of(triple, "x86_64 x86_64-* amd64 amd64-*"))
        return false;
    if (strstr(triple, "-linux"))
        return !strstr(triple, "x32") && !ends_with(triple, "-coff") && !ends_with(triple, "-macho");
    const char *vendor = strchrnul(triple, '-'), *system = *vendor ? strchrnul(vendor + 1, '-') : vendor;
    if (!*system)
        return !*vendor || is_one_of(vendor, "- -pc -unknown -none -elf");
    return is_one_of(system, "- -unknown -none -elf --elf -unknown-elf -none-elf -unknown-unknown -unknown-gnu "
                             "-unknown-musl -none-gnu -none-musl");
}

static int set_target(struct compilation *job, const char *name, LLVMModuleRef module) {
    const char *triple = LLVMGetTarget(module);
    /* The second is llvmlite's way to name no target. */
    if (*triple && !same_text(triple, "unknown-unknown-unknown") && !runs_here(triple))
        return fail(THAW_EUNSUPPORTED, "%s: is for %s, and Thaw runs on x86-64 Linux only; compile it for that", name,
                    triple);
    char *own = LLVMGetTargetMachineTriple(job->machine);
    if (!own)
        return fail_out_of_memory();
    LLVMSetTarget(module, own);
    LLVMDisposeMessage(own);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(job->machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    return 0;
}

/* Like LLVM's own tools, drops debug information that is outdated or broken, rather than refuse the code. */
static int verify(const char *name, LLVMModuleRef module) {
    if (LLVMGetModuleDebugMetadataVersion(module) != LLVMDebugMetadataVersion())
        LLVMStripModuleDebugInfo(module);
    if (!LLVMVerifyModule(module, LLVMReturnStatusAction, NULL))
        return 0;
    LLVMStripModuleDebugInfo(module);
    char *message = NULL;
    int status = 0;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        status = !message ? fail_out_of_memory()
                          : fail(THAW_ECOMPILE, "%s: the IR is not valid; fix what generates it: %.*s", name,
                                 trimmed_length(message), message);
    LLVMDisposeMessage(message);
    return status;
}

/* LLVM's linker would find these too, but could not say where the first definition is. */
static int check_duplicates(struct compilation *job, struct name_map *owners, uint32_t input, LLVMModuleRef module) {
    FOR_EACH_GLOBAL (global, module) {
        const char *name = name_of(global);
        if (!is_strong(global) || !*name)
            continue;
        name = compilation_keep(job, "", name, strlen(name));
        uint32_t owner = name_map_add(owners, name, strlen(name), input);
        if (job->out_of_memory || owners->failed)
            return fail_out_of_memory();
        if (owner != input)
            return fail(THAW_ESYMBOL, "%s: duplicate symbol %s, which %s defines too; remove one or make it static",
                        job->inputs[input].name, name, job->inputs[owner].name);
    }
    return 0;
}

static bool is_linked_on_demand(LLVMValueRef global) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    return linkage == LLVMLinkOnceODRLinkage || linkage == LLVMLinkOnceAnyLinkage ||
           linkage == LLVMAvailableExternallyLinkage;
}

/* LLVM's linker takes such a definition only if the files before it have its name, but a later file or the host may
 * want it too. */
static void demand_definitions(LLVMModuleRef merged, LLVMModuleRef module) {
    FOR_EACH_GLOBAL (global, module) {
        size_t length;
        const char *name = LLVMGetValueName2(global, &length);
        if (length && is_linked_on_demand(global) && !LLVMGetNamedFunction(merged, name) &&
            !LLVMGetNamedGlobal(merged, name) && !LLVMGetNamedGlobalAlias(merged, name, length))
            declare_like(merged, global, name);
    }
}

/* Takes ownership of `module`. */
static int merge(struct compilation *job, const char *name, LLVMModuleRef module) {
    if (!job->module) {
        job->module = module;
        return 0;
    }
    demand_definitions(job->module, module);
    LLVMBool failed = LLVMLinkModules2(job->module, module);
    const char *cause = compilation_take_errors(job);
    if (failed || cause)
        return fail(THAW_ECOMPILE, "%s: cannot be merged with the files before it (%s); compile it on its own", name,
                    cause ? cause : "no cause given");
    return 0;
}

static int read_input(struct compilation *job, struct name_map *owners, uint32_t index) {
    const struct compile_input *input = &job->inputs[index];
    bool is_bitcode = bitcode_has_magic(input->bytes, input->size);
    LLVMModuleRef module = NULL;
    int status = is_bitcode ? parse_bitcode(job, input, &module) : parse_text(job, input, &module);
    if (status)
        return status;
    size_t first_fingerprint = job->fingerprints.size;
    struct reader attached = attached_fingerprints(input->bytes, is_bitcode ? input->size : 0);
    uint8_t covered = read8(&attached) & COVERS_SOURCE;
    job->gaps |= COVERS_SOURCE & ~covered;
    take_type_fingerprints(job, module, covered);
    /* clang does not verify its own IR either, and leaving that out pays for most of what the types cost here. */
    bool is_fresh_from_clang = give_back_debug_info(job, module);
    if (!attached.failed && job->options->takes_fingerprints)
        merge_fingerprints(attached, &job->fingerprints, first_fingerprint);
    status = set_target(job, input->name, module);
    if (!status && !is_fresh_from_clang)
        status = verify(input->name, module);
    if (!status && job->input_count > 1)
        status = check_duplicates(job, owners, index, module);
    if (!status)
        return merge(job, input->name, module);
    LLVMDisposeModule(module);
    return status;
}

int read_inputs(struct compilation *job) {
    if (job->module)
        return set_target(job, job->name, job->module);
    struct name_map owners = {0};
    int status = 0;
    for (uint32_t i = 0; !status && i < job->input_count; i++)
        status = read_input(job, &owners, i);
    name_map_free(&owners);
    /* Naming temporaries only costs time, but the parser of text needs names. */
    LLVMContextSetDiscardValueNames(job->context, true);
    return status;
}
