/* Prepares a file's bitcode for a linker to merge, and the merged module's object for the link: see aotc/link/merge.c.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/BitWriter.h>

#define SPLIT_UNIT_FLAG "EnableSplitLTOUnit"
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* The bitcode has no summary, so a linker merges it whole, also if it was made for ThinLTO. */
int emit_bitcode_for_link(struct compilation *job, struct buffer *out) {
    /* clang gives this flag another value for ThinLTO, and files that disagree cannot be merged. */
    if (LLVMGetModuleFlag(job->module, SPLIT_UNIT_FLAG, strlen(SPLIT_UNIT_FLAG)))
        set_module_flag(job, SPLIT_UNIT_FLAG, 1);
    LLVMValueRef zero = LLVMConstNull(LLVMInt8TypeInContext(job->context));
    LLVMValueRef mark = LLVMAddGlobal(job->module, LLVMTypeOf(zero), PREPARED_MARK);
    LLVMSetLinkage(mark, LLVMPrivateLinkage);
    LLVMSetGlobalConstant(mark, true);
    LLVMSetInitializer(mark, zero);
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(job->module);
    buffer_append(out, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode));
    LLVMDisposeMemoryBuffer(bitcode);
    return out->failed ? fail_out_of_memory() : 0;
}

/* GNU ld refuses a reference to a thread-local variable that does not say so. */
static bool is_plain_import(LLVMValueRef global) {
    const char *name = name_of(global);
    return LLVMIsDeclaration(global) && LLVMGetLinkage(global) == LLVMExternalLinkage && LLVMGetFirstUse(global) &&
           !(LLVMIsAGlobalVariable(global) && LLVMIsThreadLocal(global)) && !name[strspn(name, PLAIN_CHARACTERS)];
}

int list_imports(struct compilation *job) {
    if (job->options->link_time != AT_LINK)
        return 0;
    FOR_EACH_GLOBAL (global, job->module)
        if (is_plain_import(global))
            buffer_append_string(&job->imports, name_of(global));
    return 0;
}

/* An import takes a member from an archive, whose constructors must run even if the optimiser has removed every use of
 * the import. A symbol that no relocation names does that, and is no error if nothing defines it. */
int keep_imports(struct compilation *job) {
    for (struct reader names = reader_over(job->imports.bytes, job->imports.size); reader_left(&names);) {
        const char *name = read_string(&names);
        LLVMValueRef function = LLVMGetNamedFunction(job->module, name);
        LLVMValueRef global = function ? function : LLVMGetNamedGlobal(job->module, name);
        if (global && LLVMGetFirstUse(global))
            continue;
        const char *line = compilation_format(job, ".globl \"%s\"", name);
        LLVMAppendModuleInlineAsm(job->module, line, strlen(line));
    }
    return 0;
}
