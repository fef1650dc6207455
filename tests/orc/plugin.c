/* A JIT in a library, which a host without LLVM opens late and locally. */
#include "support.h"

/* LLVM's versions disagree on its parameters, and some lack it. */
LLVMErrorRef search_archive(LLVMOrcDefinitionGeneratorRef *out, LLVMOrcObjectLayerRef layer,
                            const char *path) __asm__("LLVMOrcCreateStaticLibrarySearchGeneratorForPath");

static LLVMOrcObjectLayerRef create_layer(void *user, LLVMOrcExecutionSessionRef owner, const char *triple) {
    (void)user, (void)triple;
    LLVMOrcObjectLayerRef layer = LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(owner);
    if (getenv("JITDUMPDIR"))
        LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, LLVMCreatePerfJITEventListener());
    return layer;
}

static LLVMErrorRef add_archive(const char *path) {
    LLVMOrcDefinitionGeneratorRef generator;
    LLVMErrorRef error = search_archive(&generator, LLVMOrcLLJITGetObjLinkingLayer(jit), path);
    if (!error)
        LLVMOrcJITDylibAddGenerator(dylib, generator);
    return error;
}

/* Prints what the IR's function f returns, or else the errors. */
void run(const char *ir) {
    initialise_llvm();
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, NULL);
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&jit, builder);
    if (!error) {
        dylib = LLVMOrcLLJITGetMainJITDylib(jit);
        LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), note_report, NULL);
        add(ir);
        error = getenv("ARCHIVE") ? add_archive(getenv("ARCHIVE")) : NULL;
    }
    if (error || (error = try_lookup("f"))) {
        note_report(NULL, error);
        printf("%s", reported);
    } else {
        printf("%d\n", call("f"));
    }
    if (jit)
        tear_down(NULL);
}
