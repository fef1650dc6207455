/* ORC's JITTargetMachineBuilder: what code is generated for, and at which level. */
#ifndef THAW_ORC_TARGET_H
#define THAW_ORC_TARGET_H

#include "orc/host_llvm.h"

struct target {
    const struct host_llvm *llvm;
    char *triple;
    char *cpu; /* with its features, as Thaw takes it; NULL for this machine's */
    LLVMCodeGenOptLevel level;
};

struct target *target_of_host(const struct host_llvm *llvm);

/* The data layout in the host's LLVM, as a string for free(). An error if Thaw cannot run code for the target. */
LLVMErrorRef target_data_layout(const struct target *target, char **out);

#endif
