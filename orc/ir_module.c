#include "orc/ir_module.h"

#include "orc/memory.h"

static struct ir_context *wrap_context(const struct host_llvm *llvm, LLVMContextRef context) {
    return NEW(struct ir_context, llvm, context, 1, PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP);
}

struct ir_context *LLVMOrcCreateNewThreadSafeContext(void) {
    const struct host_llvm *llvm = CALLERS_LLVM();
    return wrap_context(llvm, llvm->ContextCreate());
}

struct ir_context *LLVMOrcCreateNewThreadSafeContextFromLLVMContext(LLVMContextRef context) {
    return wrap_context(CALLERS_LLVM(), context);
}

LLVMContextRef LLVMOrcThreadSafeContextGetContext(struct ir_context *context) {
    return context->context;
}

void LLVMOrcDisposeThreadSafeContext(struct ir_context *context) {
    if (!context || --context->references)
        return;
    context->llvm->ContextDispose(context->context);
    free(context);
}

struct ir_module *LLVMOrcCreateNewThreadSafeModule(LLVMModuleRef module, struct ir_context *context) {
    context->references++;
    return NEW(struct ir_module, module, context);
}

void LLVMOrcDisposeThreadSafeModule(struct ir_module *module) {
    if (!module)
        return;
    pthread_mutex_lock(&module->context->lock);
    module->context->llvm->DisposeModule(module->module);
    pthread_mutex_unlock(&module->context->lock);
    LLVMOrcDisposeThreadSafeContext(module->context);
    free(module);
}

LLVMErrorRef LLVMOrcThreadSafeModuleWithModuleDo(struct ir_module *module,
                                                 LLVMOrcGenericIRModuleOperationFunction operation, void *user) {
    pthread_mutex_lock(&module->context->lock);
    LLVMErrorRef error = operation(user, module->module);
    pthread_mutex_unlock(&module->context->lock);
    return error;
}
