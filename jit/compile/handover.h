/* What a gate hands to a continuation, as IR: the values, laid out as gates.h says, and the call. */
#ifndef THAW_JIT_COMPILE_HANDOVER_H
#define THAW_JIT_COMPILE_HANDOVER_H

#include <llvm-c/Core.h>

/* A place in the values, which each store or load moves on. */
struct handover {
    LLVMBuilderRef builder;
    LLVMValueRef address;
    uint64_t offset;
};

void handover_store(struct handover *handover, LLVMValueRef value);
LLVMValueRef handover_load(struct handover *handover, LLVMTypeRef type);

/* Returns the `sret` parameter, or NULL. */
LLVMValueRef result_pointer_of(LLVMValueRef function);

/* A continuation takes the address of the values and then the function's `sret` pointer, if it has one, which the ABI
 * has it return. It returns what the function does. */
LLVMTypeRef continuation_type(LLVMValueRef function);
/* Gives a continuation, or a call of one, the function's convention and the attributes of its result. */
void adopt_convention(LLVMValueRef function, LLVMValueRef continuation_or_call);
/* Builds the call of a continuation, and the return of its result. */
void build_handover_call(LLVMBuilderRef builder, LLVMValueRef function, LLVMValueRef continuation, LLVMValueRef values);

#endif
