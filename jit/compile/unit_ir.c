#include "jit/compile/unit_ir.h"

#include "aotc/embed/bitstream.h"
#include "aotc/ir/ir.h"
#include "base/error.h"
#include "base/strings.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static int report_damage(const struct unit_ir *ir) {
    return fail(THAW_EFORMAT, "%s: its IR is damaged, or from a newer LLVM than the JIT helper's; compile it again",
                ir->name);
}

static void ignore_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *unused) {
    (void)diagnostic;
    (void)unused;
}

LLVMContextRef create_quiet_context(void) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, ignore_diagnostic, NULL);
    return context;
}

/* Numbers the globals in the module's order, which is the order of the snapshot's links. */
static int list_globals(struct unit_ir *ir) {
    uint32_t count = 0, expected = ir->header->link_count;
    ir->globals = calloc(expected + 1, sizeof(LLVMValueRef));
    ir->is_taken = calloc(expected + 1, sizeof(bool));
    ir->callees = calloc(expected + 1, sizeof(struct buffer));
    ir->body_sizes = calloc(expected + 1, sizeof(uint32_t));
    if (!ir->globals || !ir->is_taken || !ir->callees || !ir->body_sizes)
        return fail_out_of_memory();
    FOR_EACH_GLOBAL (global, ir->module) {
        if (!is_linked(global))
            continue;
        if (count == expected)
            return report_damage(ir);
        if (!is_local(global) && *name_of(global) && !starts_with(name_of(global), "thaw."))
            name_map_add(&ir->links_by_name, name_of(global), strlen(name_of(global)), count);
        ir->globals[count++] = global;
    }
    number_pointers(&ir->links_by_global, ir->globals, count);
    if (ir->links_by_global.failed || ir->links_by_name.failed)
        return fail_out_of_memory();
    return count == expected ? 0 : report_damage(ir);
}

/* Bodies lie in the bitcode in the order of their links. */
static void measure_bodies(struct unit_ir *ir, const uint8_t *bitcode, size_t size) {
    struct buffer summaries = {0};
    size_t count = summarise_functions(bitcode, size, TRAP_FUNCTION, &summaries)
                       ? BUFFER_COUNT(&summaries, struct function_summary)
                       : 0;
    for (uint32_t link = 0, next = 0; link < ir->header->link_count && next < count; link++)
        if (LLVMIsAFunction(ir->globals[link]) && !LLVMIsDeclaration(ir->globals[link]))
            ir->body_sizes[link] = BUFFER_ITEMS(&summaries, struct function_summary)[next++].size;
    buffer_free(&summaries);
}

static int read_module(struct unit_ir *ir) {
    const struct snapshot_header *header = ir->header;
    const uint8_t *bytes = header->flags & SNAPSHOT_IS_COMPRESSED ? ir->inflated.bytes : snapshot_bitcode(header);
    size_t size = header->flags & SNAPSHOT_IS_COMPRESSED ? header->bitcode_size : header->stored_size;
    if (!ir->is_foreign) {
        ir->context = create_quiet_context();
        LLVMContextSetDiscardValueNames(ir->context, true);
    }
    if (!(ir->module = read_bitcode_lazily(ir->context, bytes, size)))
        return report_damage(ir);
    if (!(header->flags & SNAPSHOT_HAS_LINES))
        LLVMStripModuleDebugInfo(ir->module);
    /* The C API cannot parse a single body on request, but running an empty pass manager on the function does so. */
    ir->reader = LLVMCreateFunctionPassManagerForModule(ir->module);
    int status = list_globals(ir);
    if (!status && header->flags & SNAPSHOT_IS_LAZY)
        measure_bodies(ir, bytes, size);
    return status;
}

static void forget_module(struct unit_ir *ir) {
    if (ir->reader)
        LLVMDisposePassManager(ir->reader);
    if (ir->module)
        LLVMDisposeModule(ir->module);
    if (ir->context && !ir->is_foreign)
        LLVMContextDispose(ir->context);
    for (uint32_t link = 0; ir->callees && link < ir->header->link_count; link++)
        buffer_free(&ir->callees[link]);
    free(ir->callees);
    free(ir->body_sizes);
    free(ir->globals);
    free(ir->is_taken);
    name_map_free(&ir->links_by_global);
    name_map_free(&ir->links_by_name);
    *ir = (struct unit_ir){ir->header, ir->name, .inflated = ir->inflated};
}

static int inflate_and_read(struct unit_ir *out) {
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

int unit_ir_open(const struct snapshot_header *header, const char *name, struct unit_ir *out) {
    *out = (struct unit_ir){header, .name = name};
    return inflate_and_read(out);
}

int unit_ir_open_foreign(const struct unit_ir *home, const struct snapshot_header *header, struct unit_ir *out) {
    *out = (struct unit_ir){header, home->name, .is_foreign = true, .context = home->context};
    return inflate_and_read(out);
}

int unit_ir_reopen(struct unit_ir *ir) {
    forget_module(ir);
    return read_module(ir);
}

void unit_ir_close(struct unit_ir *ir) {
    forget_module(ir);
    buffer_free(&ir->inflated);
}

LLVMValueRef unit_ir_function(struct unit_ir *ir, uint32_t link) {
    LLVMValueRef function = ir->globals[link];
    if (!LLVMGetFirstBasicBlock(function))
        LLVMRunFunctionPassManager(ir->reader, function);
    return function;
}

uint32_t link_of_callee(const struct unit_ir *ir, LLVMValueRef instruction) {
    LLVMValueRef callee = direct_callee(instruction);
    return callee ? link_of_global(ir, callee) : NAME_ABSENT;
}
