/* Does in IR what clang asks of its target machine through options that the C API lacks. */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"

#include <llvm-c/Comdat.h>
#include <stdio.h>

enum { DEFAULT_PRIORITY = 65535 };

/* `item` is {priority, function, key}. It runs only if the linker keeps the key's group. */
static void add_to_array(LLVMModuleRef module, const char *array, LLVMValueRef item) {
    if (LLVMGetNumOperands(item) != 3 || LLVMIsNull(LLVMGetOperand(item, 1)))
        return;
    LLVMValueRef priority = LLVMGetOperand(item, 0), function = LLVMGetOperand(item, 1);
    LLVMValueRef key = LLVMIsAGlobalObject(follow_aliases(LLVMGetOperand(item, 2)));
    if (key && !is_emitted(key))
        return;
    char section[32];
    if (LLVMIsAConstantInt(priority) && LLVMConstIntGetZExtValue(priority) < DEFAULT_PRIORITY)
        snprintf(section, sizeof section, "%s.%05llu", array, LLVMConstIntGetZExtValue(priority));
    else
        snprintf(section, sizeof section, "%s", array);
    LLVMValueRef slot = LLVMAddGlobal(module, LLVMTypeOf(function), "thaw.slot");
    LLVMSetInitializer(slot, function);
    LLVMSetLinkage(slot, LLVMPrivateLinkage);
    LLVMSetSection(slot, section);
    LLVMSetAlignment(slot, sizeof(void *));
    if (key)
        LLVMSetComdat(slot, LLVMGetComdat(key));
}

static void lower_list(LLVMModuleRef module, const char *name, const char *array) {
    LLVMValueRef variable = LLVMGetNamedGlobal(module, name);
    LLVMValueRef list = variable ? LLVMGetInitializer(variable) : NULL;
    if (!list)
        return;
    for (int i = 0; i < LLVMGetNumOperands(list); i++)
        add_to_array(module, array, LLVMGetOperand(list, (unsigned)i));
    LLVMDeleteGlobal(variable);
}

/* Left alone, these would become .ctors and .dtors, which lld does not run. */
int lower_constructors(struct compilation *job) {
    lower_list(job->module, "llvm.global_ctors", ".init_array");
    lower_list(job->module, "llvm.global_dtors", ".fini_array");
    return 0;
}

/* LLVM gives a member of a COMDAT group a section of its own. The group itself is dropped from the assembly. */
static void separate(LLVMModuleRef module, LLVMValueRef variable, uint32_t index) {
    if (LLVMGetComdat(variable) || *section_of(variable) || LLVMGetLinkage(variable) == LLVMCommonLinkage)
        return;
    char name[sizeof DATA_MARK + 10];
    snprintf(name, sizeof name, DATA_MARK "%u", index);
    LLVMComdatRef group = LLVMGetOrInsertComdat(module, name);
    /* With any other kind, LLVM stops referring to a locally bound variable by a local name. */
    LLVMSetComdatSelectionKind(group, LLVMNoDeduplicateComdatSelectionKind);
    LLVMSetComdat(variable, group);
}

/* A relocation names a local variable by section and offset, which identifies it only if it is alone in the section. */
int separate_data(struct compilation *job) {
    uint32_t index = 0;
    for (; index < variable_count(job); index++)
        separate(job->module, variable_at(job, index)->global, index);
    if (!job->options->data_sections)
        return 0;
    /* Anonymous constants get sections too, except plain ones such as strings, which are merged and refer to
     * nothing. */
    FOR_EACH_VARIABLE (variable, job->module)
        if (is_emitted(variable) && !LLVMIsAConstantDataSequential(LLVMGetInitializer(variable)))
            separate(job->module, variable, index++);
    return 0;
}
