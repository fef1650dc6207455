#include "jit/object/direct_object.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/object/draft.h"

#include <llvm-c/Comdat.h>

static bool has_metadata(LLVMValueRef global) {
    size_t count;
    LLVMDisposeValueMetadataEntries(LLVMGlobalCopyAllMetadata(global, &count));
    return count;
}

/* `#pragma clang section` gives a variable an attribute that the C API cannot show, and that only clang makes. */
static bool is_plain_variable(LLVMValueRef variable, bool may_have_attributes) {
    if (LLVMIsThreadLocal(variable) || LLVMGetPointerAddressSpace(LLVMTypeOf(variable)) || has_metadata(variable))
        return false;
    if (LLVMIsDeclaration(variable))
        return true;
    return (!*section_of(variable) || is_one_of(section_of(variable), ".init_array* .fini_array*")) &&
           (!may_have_attributes || LLVMGetLinkage(variable) == LLVMPrivateLinkage);
}

static bool is_plain_global(LLVMValueRef global, bool is_from_compiler) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    if (LLVMIsAGlobalVariable(global) ? !is_plain_variable(global, is_from_compiler) : !LLVMIsAFunction(global))
        return false;
    return !LLVMGetComdat(global) && (is_local(global) || linkage == LLVMExternalLinkage ||
                                      linkage == LLVMExternalWeakLinkage || linkage == LLVMAvailableExternallyLinkage);
}

/* LLVM's own named metadata can ask for things of the object, as debug information and linker options do. */
static bool is_plain_module(LLVMModuleRef module) {
    size_t length;
    LLVMGetModuleInlineAsm(module, &length);
    if (length)
        return false;
    for (LLVMNamedMDNodeRef node = LLVMGetFirstNamedMetadata(module); node; node = LLVMGetNextNamedMetadata(node)) {
        const char *name = LLVMGetNamedMetadataName(node, &length);
        if (starts_with(name, "llvm.") && !is_one_of(name, "llvm.errno.tbaa llvm.ident llvm.module.flags") &&
            LLVMGetNamedMetadataNumOperands(module, name))
            return false;
    }
    bool is_from_compiler = LLVMGetNamedMetadataNumOperands(module, "llvm.ident");
    FOR_EACH_GLOBAL (global, module)
        if (!is_plain_global(global, is_from_compiler))
            return false;
    return true;
}

/* A patch is compared with the hashes of LLVM's code, and only LLVM can tell whether a CPU exists. */
static bool is_plain_job(const struct compilation *job) {
    const char *cpu = job->options->cpu;
    if ((cpu && !is_one_of(cpu, "native x86-64 x86-64-v2 x86-64-v3 x86-64-v4")) ||
        job->options->binding != BIND_LOCALLY || job->options->takes_fingerprints)
        return false;
    for (uint32_t i = 0; i < method_count(job); i++)
        if (method_at(job, i)->record.pin || method_at(job, i)->has_labels)
            return false;
    return is_plain_module(job->module);
}

static bool name_source(struct draft *draft) {
    uint32_t symbol = add_local_symbol(draft, LLVMGetSourceFileName(draft->job->module, &(size_t){0}), SHN_ABS, 0);
    if (symbol)
        elf_symbol(&draft->elf, symbol)->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FILE);
    return symbol;
}

bool write_image_directly(struct compilation *job, struct buffer *image) {
    if (!is_plain_job(job))
        return false;
    struct draft draft = {.job = job};
    elf_add_section(&draft.elf, ".note.GNU-stack", SHT_PROGBITS, 0, 1);
    elf_add_section(&draft.elf, UNIT_SECTION, SHT_PROGBITS, 0, 1);
    bool is_written =
        name_source(&draft) && write_variables(&draft) && write_methods(&draft) && elf_write(&draft.elf, image);
    elf_writer_free(&draft.elf);
    name_map_free(&draft.symbols);
    buffer_free(&draft.facts);
    return is_written;
}
