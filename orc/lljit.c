/* LLJIT: a session with a main dylib and the layers that its modules and objects pass through. */
#include "orc/ir_layer.h"
#include "orc/lookup.h"

#include <llvm/Config/llvm-config.h>

struct builder {
    struct target *target;
    LLVMOrcLLJITBuilderObjectLinkingLayerCreatorFunction create_layer;
    void *user;
};

struct instance {
    struct session session;
    struct dylib *main;
    struct ir_layer ir_layer;
    struct linking_layer *linking_layer;
};

/* ---- Builders ---- */

static struct builder *create_builder(const struct host_llvm *llvm) {
    return NEW(struct builder, .target = target_of_host(llvm));
}

struct builder *LLVMOrcCreateLLJITBuilder(void) {
    return create_builder(CALLERS_LLVM());
}

void LLVMOrcDisposeLLJITBuilder(struct builder *builder) {
    if (builder)
        LLVMOrcDisposeJITTargetMachineBuilder(builder->target);
    free(builder);
}

void LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(struct builder *builder, struct target *target) {
    LLVMOrcDisposeJITTargetMachineBuilder(builder->target);
    builder->target = target;
}

void LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(struct builder *builder,
                                                     LLVMOrcLLJITBuilderObjectLinkingLayerCreatorFunction create,
                                                     void *user) {
    builder->create_layer = create;
    builder->user = user;
}

/* ---- Instances ---- */

/* From LLVM 17 on, code of the main dylib can import from the process without a generator of the host's. */
static void add_dylibs(struct instance *instance) {
    struct session *session = &instance->session;
    instance->main = LLVMOrcExecutionSessionCreateBareJITDylib(session, "main");
    if (session->llvm->version < 17)
        return;
    struct generator *process;
    LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&process, 0, NULL, NULL);
    instance->main->fallback = LLVMOrcExecutionSessionCreateBareJITDylib(session, "<Process Symbols>");
    LLVMOrcJITDylibAddGenerator(instance->main->fallback, process);
}

static LLVMErrorRef set_up(struct instance *instance, const struct builder *builder) {
    struct session *session = &instance->session;
    if (session->llvm->version > LLVM_VERSION_MAJOR)
        return make_error(session->llvm,
                          "the host has LLVM %u, whose bitcode is too new for a Thaw with LLVM %d; build "
                          "Thaw with LLVM %u or later",
                          session->llvm->version, LLVM_VERSION_MAJOR, session->llvm->version);
    LLVMErrorRef error = target_data_layout(builder->target, &instance->ir_layer.data_layout);
    if (error)
        return error;
    instance->linking_layer = builder->create_layer
                                  ? builder->create_layer(builder->user, session, builder->target->triple)
                                  : LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
    add_dylibs(instance);
    return check_linking_layer(instance->linking_layer);
}

LLVMErrorRef LLVMOrcCreateLLJIT(struct instance **out, struct builder *builder) {
    builder = builder ? builder : create_builder(CALLERS_LLVM());
    struct instance *instance =
        NEW(struct instance, .session.llvm = builder->target->llvm, .ir_layer.target = builder->target);
    LLVMErrorRef error = set_up(instance, builder);
    free(builder);
    if (error)
        LLVMOrcDisposeLLJIT(instance);
    *out = error ? NULL : instance;
    return error;
}

LLVMErrorRef LLVMOrcDisposeLLJIT(struct instance *instance) {
    if (!instance)
        return NULL;
    session_close(&instance->session);
    LLVMOrcDisposeObjectLayer(instance->linking_layer);
    LLVMOrcDisposeJITTargetMachineBuilder(instance->ir_layer.target);
    free(instance->ir_layer.data_layout);
    free(instance);
    return NULL;
}

/* ---- Their parts ---- */

struct session *LLVMOrcLLJITGetExecutionSession(struct instance *instance) {
    return &instance->session;
}

struct dylib *LLVMOrcLLJITGetMainJITDylib(struct instance *instance) {
    return instance->main;
}

struct ir_layer *LLVMOrcLLJITGetIRTransformLayer(struct instance *instance) {
    return &instance->ir_layer;
}

struct object_layer *LLVMOrcLLJITGetObjTransformLayer(struct instance *instance) {
    return &instance->ir_layer.next;
}

struct linking_layer *LLVMOrcLLJITGetObjLinkingLayer(struct instance *instance) {
    return instance->linking_layer;
}

const char *LLVMOrcLLJITGetTripleString(struct instance *instance) {
    return instance->ir_layer.target->triple;
}

const char *LLVMOrcLLJITGetDataLayoutStr(struct instance *instance) {
    return instance->ir_layer.data_layout;
}

/* ELF has no prefix, and so no mangling. */
char LLVMOrcLLJITGetGlobalPrefix(struct instance *instance) {
    (void)instance;
    return 0;
}

struct name *LLVMOrcLLJITMangleAndIntern(struct instance *instance, const char *text) {
    (void)instance;
    return name_intern(text + (*text == 1));
}

/* ---- Adding and finding code ---- */

LLVMErrorRef LLVMOrcLLJITAddLLVMIRModule(struct instance *instance, struct dylib *dylib, struct ir_module *module) {
    return add_ir(&instance->ir_layer, dylib, NULL, module);
}

LLVMErrorRef LLVMOrcLLJITAddLLVMIRModuleWithRT(struct instance *instance, struct tracker *tracker,
                                               struct ir_module *module) {
    return add_ir(&instance->ir_layer, NULL, tracker, module);
}

LLVMErrorRef LLVMOrcLLJITAddObjectFile(struct instance *instance, struct dylib *dylib, LLVMMemoryBufferRef object) {
    return add_object(&instance->ir_layer.next, dylib, NULL, object);
}

LLVMErrorRef LLVMOrcLLJITAddObjectFileWithRT(struct instance *instance, struct tracker *tracker,
                                             LLVMMemoryBufferRef object) {
    return add_object(&instance->ir_layer.next, NULL, tracker, object);
}

LLVMErrorRef LLVMOrcLLJITLookup(struct instance *instance, LLVMOrcExecutorAddress *out, const char *name) {
    struct symbol *symbol = NULL;
    LLVMErrorRef error = look_up(instance->main, name + (*name == 1), &symbol);
    *out = error ? 0 : symbol->address;
    size_t mark = enter();
    symbol_release(symbol);
    leave(mark);
    return error;
}
