/* ORC's thread-safe contexts and modules: an LLVM context with a lock, and a module that keeps its context alive. */
#ifndef THAW_ORC_IR_MODULE_H
#define THAW_ORC_IR_MODULE_H

#include "orc/host_llvm.h"

#include <pthread.h>
#include <stdatomic.h>

struct ir_context {
    const struct host_llvm *llvm;
    LLVMContextRef context;
    atomic_size_t references;
    pthread_mutex_t lock; /* recursive */
};

struct ir_module {
    LLVMModuleRef module;
    struct ir_context *context;
};

/* Gives the module of an older LLVM the alignment that Thaw's has for i128. An error if that would change a struct. */
LLVMErrorRef align_wide_integers(const struct host_llvm *llvm, LLVMModuleRef module);

#endif
