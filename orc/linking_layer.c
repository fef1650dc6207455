/* The linking layers and listeners of OrcEE.h. Thaw links, and itself describes code to debuggers and profilers. */
#include "orc/object_layer.h"

struct linking_layer *LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(struct session *session) {
    return NEW(struct linking_layer, .session = session);
}

struct linking_layer *LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManagerReserveAlloc(struct session *session,
                                                                                                LLVMBool reserves) {
    (void)reserves;
    return NEW(struct linking_layer, .session = session);
}

LLVMErrorRef LLVMOrcCreateObjectLinkingLayerWithInProcessMemoryManager(struct linking_layer **out,
                                                                       struct session *session) {
    *out = NEW(struct linking_layer, .session = session);
    return NULL;
}

/* This function cannot return an error, so the first use of its layer does. */
struct linking_layer *LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
    struct session *session, void *user, LLVMMemoryManagerCreateContextCallback create,
    LLVMMemoryManagerNotifyTerminatingCallback terminate, LLVMMemoryManagerAllocateCodeSectionCallback allocate_code,
    LLVMMemoryManagerAllocateDataSectionCallback allocate_data, LLVMMemoryManagerFinalizeMemoryCallback finalise,
    LLVMMemoryManagerDestroyCallback destroy) {
    (void)create, (void)allocate_code, (void)allocate_data, (void)finalise, (void)destroy;
    terminate(user); /* tells the host that no context will be created */
    return NEW(struct linking_layer, .session = session, .unsupported = __func__);
}

LLVMErrorRef check_linking_layer(const struct linking_layer *layer) {
    return !layer->unsupported ? NULL
                               : make_error(layer->session->llvm,
                                            "libthaw-orc does not support %s, since Thaw places and moves code itself; "
                                            "use the default linking layer",
                                            layer->unsupported);
}

void LLVMOrcDisposeObjectLayer(struct linking_layer *layer) {
    free(layer);
}

/* Each of LLVM's listeners exists once, so its address tells which it is. The user's THAW_PERF has the last word. */
void LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(struct linking_layer *layer,
                                                             LLVMJITEventListenerRef listener) {
    const struct host_llvm *llvm = layer->session->llvm;
    const char *folder = secure_getenv("JITDUMPDIR");
    LLVMErrorRef error;
    if (listener == llvm->CreateGDBRegistrationListener())
        error = thaw_configure("debug", "1") ? make_thaw_error(llvm) : NULL;
    else if (listener && listener == llvm->CreatePerfJITEventListener())
        error =
            !secure_getenv("THAW_PERF") && thaw_configure("perf", folder ? folder : "1") ? make_thaw_error(llvm) : NULL;
    else
        error = make_error(llvm, "libthaw-orc supports %s only with the listeners for gdb and perf", __func__);
    size_t mark = enter();
    if (error)
        session_report(layer->session, error);
    leave(mark);
}

LLVMErrorRef LLVMOrcLLJITEnableDebugSupport(struct instance *instance) {
    return thaw_configure("debug", "1") ? make_thaw_error(LLVMOrcLLJITGetExecutionSession(instance)->llvm) : NULL;
}
