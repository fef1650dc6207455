#include "jit/compile/unit_ir.h"

#include "aotc/ir/ir.h"
#include "base/error.h"
#include "base/strings.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static int report_damage(const struct original *original) {
    return fail(THAW_EFORMAT, "%s: its IR is damaged, or from a newer LLVM than the JIT helper's; compile it again",
                original->name);
}

static void ignore_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *unused) {
    (void)diagnostic;
    (void)unused;
}

static int list_globals(struct original *original) {
    uint32_t count = 0, expected = original->header->link_count;
    original->globals = calloc(expected + 1, sizeof(LLVMValueRef));
    original->is_taken = calloc(expected + 1, sizeof(bool));
    original->callees = calloc(expected + 1, sizeof(struct buffer));
    if (!original->globals || !original->is_taken || !original->callees)
        return fail_out_of_memory();
    FOR_EACH_GLOBAL (global, original->module) {
        if (!is_linked(global))
            continue;
        if (count == expected)
            return report_damage(original);
        if (!is_local(global) && *name_of(global) && !starts_with(name_of(global), "thaw."))
            name_map_add(&original->links_by_name, name_of(global), strlen(name_of(global)), count);
        original->globals[count++] = global;
    }
    number_pointers(&original->links_by_global, original->globals, count);
    if (original->links_by_global.failed || original->links_by_name.failed)
        return fail_out_of_memory();
    return count == expected ? 0 : report_damage(original);
}

static int read_module(struct original *original) {
    const struct snapshot_header *header = original->header;
    const uint8_t *bytes = header->flags & SNAPSHOT_IS_COMPRESSED ? original->inflated.bytes : snapshot_bitcode(header);
    size_t size = header->flags & SNAPSHOT_IS_COMPRESSED ? header->bitcode_size : header->stored_size;
    if (!original->is_guest) {
        original->context = LLVMContextCreate();
        LLVMContextSetDiagnosticHandler(original->context, ignore_diagnostic, NULL);
        LLVMContextSetDiscardValueNames(original->context, true);
    }
    LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange((const char *)bytes, size, "", false);
    if (LLVMGetBitcodeModuleInContext2(original->context, bitcode, &original->module)) { /* else takes the buffer */
        LLVMDisposeMemoryBuffer(bitcode);
        return report_damage(original);
    }
    LLVMStripModuleDebugInfo(original->module);
    /* With no passes, it is the C API's one way to read a single body. */
    original->reader = LLVMCreateFunctionPassManagerForModule(original->module);
    return list_globals(original);
}

static void forget_module(struct original *original) {
    if (original->reader)
        LLVMDisposePassManager(original->reader);
    if (original->module)
        LLVMDisposeModule(original->module);
    if (original->context && !original->is_guest)
        LLVMContextDispose(original->context);
    for (uint32_t link = 0; original->callees && link < original->header->link_count; link++)
        buffer_free(&original->callees[link]);
    free(original->callees);
    free(original->globals);
    free(original->is_taken);
    name_map_free(&original->links_by_global);
    name_map_free(&original->links_by_name);
    *original = (struct original){original->header, original->name, .inflated = original->inflated};
}

static int inflate_and_read(struct original *out) {
    const struct snapshot_header *header = out->header;
    if (header->flags & SNAPSHOT_IS_COMPRESSED) {
        uLongf size = header->bitcode_size;
        if (!buffer_extend(&out->inflated, size))
            return fail_out_of_memory();
        if (uncompress(out->inflated.bytes, &size, snapshot_bitcode(header), header->stored_size) != Z_OK)
            return report_damage(out);
    }
    return read_module(out);
}

int original_open(const struct snapshot_header *header, const char *name, struct original *out) {
    *out = (struct original){header, .name = name};
    return inflate_and_read(out);
}

int original_open_beside(const struct original *home, const struct snapshot_header *header, struct original *out) {
    *out = (struct original){header, home->name, .is_guest = true, .context = home->context};
    return inflate_and_read(out);
}

int original_reopen(struct original *original) {
    forget_module(original);
    return read_module(original);
}

void original_close(struct original *original) {
    forget_module(original);
    buffer_free(&original->inflated);
}

LLVMValueRef original_function(struct original *original, uint32_t link) {
    LLVMValueRef function = original->globals[link];
    if (!LLVMGetFirstBasicBlock(function))
        LLVMRunFunctionPassManager(original->reader, function);
    return function;
}

uint32_t link_of_callee(const struct original *original, LLVMValueRef instruction) {
    LLVMValueRef callee = direct_callee(instruction);
    return callee ? link_of_global(original, callee) : NAME_ABSENT;
}
