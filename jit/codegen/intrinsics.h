/* The intrinsics that compute a value from their operands alone. On vectors, each works lane by lane. */
#ifndef THAW_JIT_CODEGEN_INTRINSICS_H
#define THAW_JIT_CODEGEN_INTRINSICS_H

#include "jit/codegen/lowering.h"

struct intrinsic_call {
    const struct intrinsic *intrinsic;
    LLVMValueRef instruction;
    const struct type *type; /* of the result */
    const struct value *in[3];
    unsigned count;
};

struct intrinsic {
    const char *name; /* without "llvm." */
    struct value *(*lower)(struct lowering *lowering, const struct intrinsic_call *call);
    int variant; /* for a function that serves several */
    bool is_signed;
};

/* Each table ends in an entry with no name. */
extern const struct intrinsic integer_intrinsics[], float_intrinsics[];

#endif
