#include "orc/ir_layer.h"

#include "base/strings.h"
#include "orc/elf_symbols.h"
#include "orc/ir_module.h"
#include "orc/responsibility.h"
#include "orc/unit.h"

/* ---- Compiling ---- */

struct compilation {
    const struct ir_layer *layer;
    struct buffer title;
    LLVMMemoryBufferRef bitcode;
    struct object object;
};

/* As in ORC, a module without a data layout takes the instance's, and one with another is refused. */
static LLVMErrorRef apply_data_layout(const struct ir_layer *layer, LLVMModuleRef module) {
    const struct host_llvm *llvm = layer->target->llvm;
    if (!*llvm->GetDataLayoutStr(module))
        llvm->SetDataLayout(module, layer->data_layout);
    const char *layout = llvm->GetDataLayoutStr(module);
    return same_text(layout, layer->data_layout)
               ? NULL
               : make_error(llvm, "Added modules have incompatible data layouts: %s (module) vs %s (jit)", layout,
                            layer->data_layout);
}

static void drop_name(const struct host_llvm *llvm, LLVMValueRef value) {
    size_t length;
    llvm->GetValueName2(value, &length);
    if (length)
        llvm->SetValueName2(value, "", 0);
}

/* No code depends on the names of blocks and instructions, and they are slow to write and to read. */
static void drop_local_names(const struct host_llvm *llvm, LLVMValueRef function) {
    for (LLVMBasicBlockRef block = llvm->GetFirstBasicBlock(function); block; block = llvm->GetNextBasicBlock(block)) {
        drop_name(llvm, llvm->BasicBlockAsValue(block));
        for (LLVMValueRef each = llvm->GetFirstInstruction(block); each; each = llvm->GetNextInstruction(each))
            drop_name(llvm, each);
    }
}

static LLVMErrorRef write_bitcode(void *user, LLVMModuleRef module) {
    struct compilation *compilation = user;
    const struct host_llvm *llvm = compilation->layer->target->llvm;
    size_t length;
    const char *identifier = llvm->GetModuleIdentifier(module, &length);
    buffer_printf(&compilation->title, "%s-jitted-objectbuffer", identifier);
    compilation->object.title = text_of(&compilation->title);
    LLVMErrorRef error = apply_data_layout(compilation->layer, module);
    if (error || (error = align_wide_integers(llvm, module)))
        return error;
    for (LLVMValueRef function = llvm->GetFirstFunction(module); function; function = llvm->GetNextFunction(function))
        drop_local_names(llvm, function);
    compilation->bitcode = llvm->WriteBitcodeToMemoryBuffer(module);
    return NULL;
}

/* The host has run the passes that it wants, so Thaw only generates code. */
static LLVMErrorRef generate_code(struct compilation *compilation) {
    const struct target *target = compilation->layer->target;
    const struct host_llvm *llvm = target->llvm;
    thaw_load_options options = {.size = sizeof options,
                                 .name = compilation->object.title,
                                 .opt_level = THAW_O0 + target->level,
                                 .passes = "",
                                 .cpu = target->cpu};
    void *bytes;
    size_t size;
    int status = thaw_compile(llvm->GetBufferStart(compilation->bitcode), llvm->GetBufferSize(compilation->bitcode),
                              &options, THAW_OBJECT, &bytes, &size);
    llvm->DisposeMemoryBuffer(compilation->bitcode);
    if (status)
        return make_thaw_error(llvm);
    compilation->object.bytes = (struct buffer){.bytes = bytes, .size = size, .capacity = size};
    return NULL;
}

/* Thaw may call a library function where the host's LLVM would not, so the host need not supply those. */
static LLVMErrorRef list_libcalls(void *user, LLVMModuleRef module) {
    struct compilation *compilation = user;
    const struct host_llvm *llvm = compilation->layer->target->llvm;
    struct elf_symbols table;
    if (!elf_symbols_read(&compilation->object.bytes, &table))
        return NULL;
    FOR_EACH_GLOBAL (entry, &table) {
        const char *name = elf_name(&table, entry);
        if (entry->st_shndx == SHN_UNDEF && !llvm->GetNamedFunction(module, name) &&
            !llvm->GetNamedGlobal(module, name))
            APPEND(&compilation->object.libcalls, struct name *, name_intern(name));
    }
    return NULL;
}

/* The context is not locked while the helper works, so modules of one context compile side by side. */
static void emit_ir(const struct ir_layer *layer, struct responsibility *responsibility, struct ir_module *module) {
    struct compilation compilation = {.layer = layer};
    LLVMErrorRef error = layer->transform ? layer->transform(layer->user, &module, responsibility) : NULL;
    if (!error)
        error = LLVMOrcThreadSafeModuleWithModuleDo(module, write_bitcode, &compilation);
    if (!error)
        error = generate_code(&compilation);
    if (!error)
        error = LLVMOrcThreadSafeModuleWithModuleDo(module, list_libcalls, &compilation);
    LLVMOrcDisposeThreadSafeModule(module);
    if (error)
        responsibility_fail(responsibility, error);
    else
        emit_object(&layer->next, responsibility, &compilation.object);
    buffer_free(&compilation.title);
}

/* ---- A module as a unit ---- */

struct ir_unit {
    const struct ir_layer *layer;
    struct ir_module *module;
};

static void materialise_ir(void *user, struct responsibility *responsibility) {
    struct ir_unit unit = *(struct ir_unit *)user;
    free(user);
    emit_ir(unit.layer, responsibility, unit.module);
}

static void destroy_ir(void *user) {
    LLVMOrcDisposeThreadSafeModule(((struct ir_unit *)user)->module);
    free(user);
}

static void promise_global(const struct host_llvm *llvm, struct unit *unit, LLVMValueRef global) {
    LLVMLinkage linkage = llvm->GetLinkage(global);
    size_t length;
    const char *name = llvm->GetValueName2(global, &length);
    if (!length || llvm->IsDeclaration(global) || linkage == LLVMInternalLinkage || linkage == LLVMPrivateLinkage ||
        linkage == LLVMAvailableExternallyLinkage || linkage == LLVMAppendingLinkage)
        return;
    LLVMValueKind kind = llvm->GetValueKind(global);
    LLVMComdatRef comdat =
        kind == LLVMFunctionValueKind || kind == LLVMGlobalVariableValueKind ? llvm->GetComdat(global) : NULL;
    bool may_give_way = linkage != LLVMExternalLinkage ||
                        (comdat && llvm->GetComdatSelectionKind(comdat) != LLVMNoDeduplicateComdatSelectionKind);
    bool is_function = llvm->GetTypeKind(llvm->GlobalGetValueType(global)) == LLVMFunctionTypeKind;
    uint8_t flags = (llvm->GetVisibility(global) != LLVMHiddenVisibility ? LLVMJITSymbolGenericFlagsExported : 0) |
                    (may_give_way ? LLVMJITSymbolGenericFlagsWeak : 0) |
                    (is_function ? LLVMJITSymbolGenericFlagsCallable : 0);
    /* A first byte of 1 asks for the name as it stands. */
    unit_promise(unit, name_intern(name + (*name == 1)), flags);
}

static LLVMErrorRef promise_globals(void *user, LLVMModuleRef module) {
    struct unit *unit = user;
    const struct ir_layer *layer = ((struct ir_unit *)unit->user)->layer;
    const struct host_llvm *llvm = layer->target->llvm;
    const struct {
        LLVMValueRef first, (*next)(LLVMValueRef);
    } lists[] = {{llvm->GetFirstFunction(module), llvm->GetNextFunction},
                 {llvm->GetFirstGlobal(module), llvm->GetNextGlobal},
                 {llvm->GetFirstGlobalAlias(module), llvm->GetNextGlobalAlias},
                 {llvm->GetFirstGlobalIFunc(module), llvm->GetNextGlobalIFunc}};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (LLVMValueRef global = lists[i].first; global; global = lists[i].next(global))
            promise_global(llvm, unit, global);
    return apply_data_layout(layer, module);
}

LLVMErrorRef add_ir(const struct ir_layer *layer, struct dylib *dylib, struct tracker *tracker,
                    struct ir_module *module) {
    struct ir_unit *content = NEW(struct ir_unit, layer, module);
    struct unit *unit = NEW(struct unit, .materialise = materialise_ir, .destroy = destroy_ir, .user = content);
    LLVMErrorRef error = LLVMOrcThreadSafeModuleWithModuleDo(module, promise_globals, unit);
    if (error)
        LLVMOrcDisposeMaterializationUnit(unit);
    return error ? error : unit_add(unit, dylib, tracker);
}

/* ---- Entry points ---- */

void LLVMOrcIRTransformLayerSetTransform(struct ir_layer *layer, LLVMOrcIRTransformLayerTransformFunction function,
                                         void *user) {
    layer->transform = function;
    layer->user = user;
}

void LLVMOrcIRTransformLayerEmit(struct ir_layer *layer, struct responsibility *responsibility,
                                 struct ir_module *module) {
    size_t mark = task_mark();
    emit_ir(layer, responsibility, module);
    run_tasks(mark);
}
