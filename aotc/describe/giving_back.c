/* Removes the debug information that clang only lent, before any pass sees it: see borrowed_debug_info.h. */
#include "aotc/describe/borrowed_debug_info.h"
#include "aotc/describe/debug_nodes.h"

#include <llvm-c/Transforms/PassBuilder.h>

static void keep_line_tables(struct compilation *job, LLVMModuleRef module, LLVMValueRef unit) {
    LLVMReplaceMDNodeOperandWith(unit, UNIT_FLAGS, NULL);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "strip-nonlinetable-debuginfo", job->machine, options);
    if (error)
        LLVMConsumeError(error); /* The user then has more debug information than was asked for. */
    LLVMDisposePassBuilderOptions(options);
}

bool give_back_debug_info(struct compilation *job, LLVMModuleRef module) {
    struct buffer units = list_compile_units(job, module);
    LLVMValueRef unit = units.size ? BUFFER_ITEMS(&units, LLVMValueRef)[0] : NULL;
    struct text flags = text_of(operands_of(job, as_node(unit)).at[UNIT_FLAGS]);
    bool is_all_lent = text_is(flags, LENT_DEBUG_INFO);
    if (is_all_lent)
        LLVMStripModuleDebugInfo(module);
    else if (text_is(flags, LENT_TYPES_ONLY))
        keep_line_tables(job, module, unit);
    buffer_free(&units);
    return is_all_lent;
}
