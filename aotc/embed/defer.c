/* A lazy module's object has an entry and a stub for each deferred method, and a body that is never installed. */
#include "aotc/embed/snapshot.h"

#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Comdat.h>

/* The C API cannot delete a body, but deleting a function takes its blocks along. */
static void delete_body(const struct compilation *job, LLVMValueRef function) {
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(job->context), NULL, 0, false);
    LLVMValueRef scratch = LLVMAddFunction(job->module, "", type);
    move_blocks(function, scratch);
    LLVMDeleteFunction(scratch);
    LLVMSetPersonalityFn(function, NULL);
}

static void delete_label_tables(const struct compilation *job) {
    for (LLVMValueRef table = LLVMGetFirstGlobal(job->module), next; table; table = next) {
        next = LLVMGetNextGlobal(table);
        if (!starts_with(section_of(table), LABELS_MARK) || is_label_table(table))
            continue;
        LLVMReplaceAllUsesWith(table, LLVMConstNull(LLVMTypeOf(table)));
        LLVMDeleteGlobal(table);
    }
}

void defer_methods(struct compilation *job) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(job->context);
    bool has_code = false;
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        has_code |= !(method->record.flags & UNIT_DEFERRED);
        if (!(method->record.flags & UNIT_DEFERRED))
            continue;
        delete_body(job, method->function);
        LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(job->context, method->function, ""));
        LLVMBuildUnreachable(builder);
        remove_attribute(method->function, "optsize");
        remove_attribute(method->function, "minsize");
        add_attribute(method->function, "optnone", 0);
        method->has_labels = false;
    }
    LLVMDisposeBuilder(builder);
    delete_label_tables(job);
    if (!has_code)
        job->machine = job->quick_machine;
}

/* An alias needs a definition, and may reach it through an expression. */
static bool can_be_declared(LLVMValueRef function) {
    FOR_EACH_USE (use, function)
        if (LLVMIsAGlobalAlias(LLVMGetUser(use)) || LLVMIsAConstantExpr(LLVMGetUser(use)))
            return false;
    return is_strong(function) || (is_local(function) && !LLVMGetComdat(function));
}

void list_deferred_methods(const struct compilation *job, struct buffer *assembly) {
    for (uint32_t i = 0; i < method_count(job); i++) {
        const struct method *method = method_at(job, i);
        if (!(method->record.flags & UNIT_DEFERRED) || !can_be_declared(method->function))
            continue;
        const char *symbol = method->symbol;
        buffer_printf(assembly, "\t.section\t" CODE_MARK "%u,\"ax\",@progbits\n", i);
        if (!is_local(method->function))
            buffer_printf(assembly, "\t.globl\t\"%s\"\n", symbol);
        buffer_printf(assembly, "\t.type\t\"%s\",@function\n\"%s\":\n\tint3\n\t.size\t\"%s\", 1\n", symbol, symbol,
                      symbol);
        delete_body(job, method->function);
        LLVMSetLinkage(method->function, LLVMExternalLinkage);
    }
    if (assembly->size)
        buffer_printf(assembly, "\t.text\n"); /* LLVM's listing assumes that it starts in .text */
}
