/* What a proof needs of a function's frame, whether LLVM or Thaw's own generator makes its code. */
#ifndef THAW_AOTC_IR_FRAMES_H
#define THAW_AOTC_IR_FRAMES_H

#include <llvm-c/Core.h>
#include <stdbool.h>

/* The bytes above a dynamic alloca that the function never writes: see allocas.c. They keep the stack's alignment. */
enum { ALLOCA_GAP = 16 };

/* A tail call that passes such a value to another module must keep its caller's frame: see binding.c. */
static inline bool may_point_somewhere(LLVMValueRef value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind && !LLVMIsNull(value) && !LLVMIsUndef(value);
}

#endif
