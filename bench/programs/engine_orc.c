/* The query engine's JIT, on LLVM ORC's LLJIT. */
#include "engine.h"

#include <err.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>

static LLVMOrcLLJITRef jit;
static LLVMTargetMachineRef optimiser_machine;
static char pipeline[32];

static void require(LLVMErrorRef error) {
    if (error)
        errx(1, "%s", LLVMGetErrorMessage(error));
}

static LLVMTargetMachineRef host_machine(unsigned level) {
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        errx(1, "%s", message);
    return LLVMCreateTargetMachine(target, triple, LLVMGetHostCPUName(), LLVMGetHostCPUFeatures(),
                                   (LLVMCodeGenOptLevel)level, LLVMRelocPIC, LLVMCodeModelSmall);
}

void jit_start(unsigned level) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    snprintf(pipeline, sizeof pipeline, "default<O%u>", level);
    optimiser_machine = host_machine(level);
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
        builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(host_machine(level)));
    require(LLVMOrcCreateLLJIT(&jit, builder));

    LLVMJITSymbolFlags flags = {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
    LLVMOrcCSymbolMapPair import = {LLVMOrcLLJITMangleAndIntern(jit, "engine_weigh"), {(uintptr_t)engine_weigh, flags}};
    require(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), LLVMOrcAbsoluteSymbols(&import, 1)));
}

static LLVMOrcThreadSafeContextRef new_context(LLVMContextRef *context) {
#if LLVM_VERSION_MAJOR >= 21
    *context = LLVMContextCreate();
    return LLVMOrcCreateNewThreadSafeContextFromLLVMContext(*context);
#else
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContext();
    *context = LLVMOrcThreadSafeContextGetContext(owner);
    return owner;
#endif
}

struct query jit_compile(const char *code, size_t size, const char *name) {
    LLVMContextRef context;
    LLVMOrcThreadSafeContextRef owner = new_context(&context);
    LLVMModuleRef module;
    char *message;
    if (LLVMParseIRInContext(context, LLVMCreateMemoryBufferWithMemoryRangeCopy(code, size, name), &module, &message))
        errx(1, "%s", message);
    LLVMSetTarget(module, LLVMOrcLLJITGetTripleString(jit));
    LLVMSetDataLayout(module, LLVMOrcLLJITGetDataLayoutStr(jit));
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    require(LLVMRunPasses(module, pipeline, optimiser_machine, options));
    LLVMDisposePassBuilderOptions(options);

    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    require(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, LLVMOrcCreateNewThreadSafeModule(module, owner)));
    LLVMOrcDisposeThreadSafeContext(owner);
    LLVMOrcExecutorAddress address;
    require(LLVMOrcLLJITLookup(jit, &address, name));
    return (struct query){(query_function *)address, tracker};
}

void jit_drop(struct query query) {
    require(LLVMOrcResourceTrackerRemove(query.handle));
    LLVMOrcReleaseResourceTracker(query.handle);
}
