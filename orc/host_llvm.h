/*
 * The host's own LLVM. It owns the modules, buffers and errors that cross the API, so only it may read, make or free
 * them. It is found at run time, since a preloaded library is there long before a host opens its LLVM, and a process
 * may have several.
 */
#ifndef THAW_ORC_HOST_LLVM_H
#define THAW_ORC_HOST_LLVM_H

#include "orc/handles.h"

#include <llvm-c/BitWriter.h>
#include <llvm-c/Comdat.h>
#include <llvm-c/Core.h>
#include <stdbool.h>

enum { OLDEST_HOST_LLVM = 14 };

/* Each is called as llvm->NAME. All are in every LLVM from the oldest on. */
// clang-format off
#define HOST_LLVM_FUNCTIONS(X)                                                                                         \
    X(ABISizeOfType) X(BasicBlockAsValue) X(ConsumeError) X(ContextCreate) X(ContextDispose)                           \
    X(CopyStringRepOfTargetData) X(CountStructElementTypes) X(CreateGDBRegistrationListener)                           \
    X(CreateMemoryBufferWithMemoryRangeCopy) X(CreateMessage) X(CreatePerfJITEventListener) X(CreateStringError)       \
    X(CreateTargetDataLayout) X(CreateTargetMachine) X(DisposeErrorMessage) X(DisposeMemoryBuffer) X(DisposeMessage)   \
    X(DisposeModule) X(DisposeTargetData) X(DisposeTargetMachine) X(GetAllocatedType) X(GetBufferSize)                 \
    X(GetBufferStart) X(GetComdat) X(GetComdatSelectionKind) X(GetConstOpcode) X(GetDataLayoutStr)                     \
    X(GetDefaultTargetTriple) X(GetElementType) X(GetErrorMessage) X(GetFirstBasicBlock) X(GetFirstFunction)           \
    X(GetFirstGlobal) X(GetFirstGlobalAlias) X(GetFirstGlobalIFunc) X(GetFirstInstruction) X(GetGEPSourceElementType)  \
    X(GetHostCPUFeatures) X(GetHostCPUName) X(GetInstructionOpcode) X(GetIntTypeWidth) X(GetLinkage)                   \
    X(GetModuleDataLayout) X(GetModuleIdentifier) X(GetNamedFunction) X(GetNamedGlobal) X(GetNextBasicBlock)           \
    X(GetNextFunction) X(GetNextGlobal) X(GetNextGlobalAlias) X(GetNextGlobalIFunc) X(GetNextInstruction)              \
    X(GetNumOperands) X(GetOperand) X(GetTargetFromTriple) X(GetTargetMachineCPU) X(GetTargetMachineFeatureString)     \
    X(GetTargetMachineTriple) X(GetTypeKind) X(GetValueKind) X(GetValueName2) X(GetVisibility) X(GlobalGetValueType)   \
    X(IsDeclaration) X(IsPackedStruct) X(OffsetOfElement) X(PrintTypeToString) X(SetDataLayout) X(SetValueName2)       \
    X(StructGetTypeAtIndex) X(TypeIsSized) X(TypeOf) X(WriteBitcodeToMemoryBuffer)
// clang-format on

/* Never freed, and its library stays loaded. */
struct host_llvm {
    struct host_llvm *next;
    unsigned version;
#define DECLARE(name) __typeof__(LLVM##name) *(name);
    HOST_LLVM_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* The LLVM that the library at `address` is, or is linked with; or else the process's only one. Ends the process if
 * there is none, since not even an error can be made then. */
const struct host_llvm *host_llvm_at(const void *address);

/* LLVM's own LLVMCreateTargetMachine() for a target, whatever its version: its caller may have nothing to do with ORC.
 */
__typeof__(LLVMCreateTargetMachine) *host_create_target_machine(LLVMTargetRef kind, const void *caller);

/* For use in an entry point. */
#define CALLERS_LLVM() host_llvm_at(__builtin_return_address(0))

LLVMErrorRef make_error(const struct host_llvm *llvm, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Thaw's last failure on this thread. */
LLVMErrorRef make_thaw_error(const struct host_llvm *llvm);

/* Frees a string of LLVM's, and returns a copy for free(). */
char *take_message(const struct host_llvm *llvm, char *message);

#endif
