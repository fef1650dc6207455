/*
 * LLVM's declarations of the ORC C API, with each opaque handle bound to a struct of this library. So an
 * LLVMOrcJITDylibRef is a `struct dylib *`, and the compiler checks every entry point against LLVM's own prototype.
 */
#ifndef THAW_ORC_HANDLES_H
#define THAW_ORC_HANDLES_H

#define LLVMOrcOpaqueDefinitionGenerator generator
#define LLVMOrcOpaqueDumpObjects dumper
#define LLVMOrcOpaqueExecutionSession session
#define LLVMOrcOpaqueIRTransformLayer ir_layer
#define LLVMOrcOpaqueJITDylib dylib
#define LLVMOrcOpaqueJITTargetMachineBuilder target
#define LLVMOrcOpaqueLLJIT instance
#define LLVMOrcOpaqueLLJITBuilder builder
#define LLVMOrcOpaqueLazyCallThroughManager call_through
#define LLVMOrcOpaqueLookupState query
#define LLVMOrcOpaqueMaterializationResponsibility responsibility
#define LLVMOrcOpaqueMaterializationUnit unit
#define LLVMOrcOpaqueObjectLayer linking_layer
#define LLVMOrcOpaqueObjectTransformLayer object_layer
#define LLVMOrcOpaqueResourceTracker tracker
#define LLVMOrcOpaqueSymbolStringPoolEntry name
#define LLVMOrcOpaqueThreadSafeContext ir_context
#define LLVMOrcOpaqueThreadSafeModule ir_module

#include <llvm-c/LLJIT.h>
#include <llvm-c/LLJITUtils.h>
#include <llvm-c/OrcEE.h>

#endif
