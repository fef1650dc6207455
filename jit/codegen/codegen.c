/* Takes one function after another through the passes. */
#include "jit/codegen/codegen.h"

#include "jit/codegen/parcel_builder.h"
#include "jit/codegen/unwind.h"

#include <stdlib.h>

struct codegen {
    struct escape escape;
    struct arena lasting, passing; /* for the parcel, and for one function */
    struct unit_facts facts;
    struct parcel_builder parcel;
    LLVMTargetDataRef own_layout; /* for a module that has none */
    bool has_begun;
};

struct codegen *codegen_create(const struct codegen_unit *unit) {
    struct codegen *codegen = calloc(1, sizeof *codegen);
    if (!codegen)
        return NULL;
    LLVMContextRef context = LLVMGetModuleContext(unit->module);
    struct arena *arena = &codegen->lasting;
    codegen->lasting.escape = codegen->passing.escape = &codegen->escape;
    if (!*LLVMGetDataLayoutStr(unit->module))
        codegen->own_layout = LLVMCreateTargetData(X86_64_DATA_LAYOUT);
    LLVMTargetDataRef layout = codegen->own_layout ? codegen->own_layout : LLVMGetModuleDataLayout(unit->module);
    codegen->facts = (struct unit_facts){unit, arena, LLVMCreateBuilderInContext(context),
                                         .types = {arena, context, .layout = layout}, .attributes.arena = arena};
    return codegen;
}

void codegen_destroy(struct codegen *codegen) {
    if (!codegen)
        return;
    if (codegen->own_layout)
        LLVMDisposeTargetData(codegen->own_layout);
    LLVMDisposeBuilder(codegen->facts.folder);
    parcel_builder_free(&codegen->parcel);
    arena_free(&codegen->lasting);
    arena_free(&codegen->passing);
    free(codegen);
}

static void begin_parcel(struct codegen *codegen) {
    struct assembler cie = {.arena = &codegen->passing};
    check_module(&codegen->passing, codegen->facts.unit->module);
    put_cie(&cie, NONE);
    parcel_builder_begin(&codegen->parcel, &cie);
    codegen->has_begun = true;
}

static void compile(struct codegen *codegen, LLVMValueRef function, uint32_t link, enum codegen_counting counting) {
    struct graph graph = {.arena = &codegen->passing};
    struct machine_code code;
    struct profile_shape profile = lower_function(&codegen->facts, function, counting, &graph);
    find_live_ranges(&graph);
    assign_homes(&graph);
    emit_function(&graph, &code);
    if (code.body.bytes.count > BODY_SIZE_LIMIT)
        decline(graph.arena, "a huge function");
    struct parcel_body body = {.link = link,
                               .slot_count = profile.slot_count,
                               .site_count = profile.site_count,
                               .gate_count = (uint16_t)profile.gate_count};
    parcel_builder_add(&codegen->parcel, body, &code, codegen->facts.symbols.items);
}

const char *codegen_add(struct codegen *codegen, LLVMValueRef function, uint32_t link, enum codegen_counting counting) {
    arena_reset(&codegen->passing);
    if (setjmp(codegen->escape.jump))
        return codegen->escape.reason;
    if (!codegen->has_begun)
        begin_parcel(codegen);
    compile(codegen, function, link, counting);
    return NULL;
}

void codegen_write_parcel(struct codegen *codegen, uint64_t microseconds, struct buffer *out) {
    parcel_builder_write(&codegen->parcel, microseconds, out);
}
