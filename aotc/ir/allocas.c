/*
 * Keeps a dynamic alloca from covering the return address that its function's last call left just below the frame.
 * While a resumed fiber runs in the function, that word may be all that a scan of memory can see of it.
 */
#include "aotc/compilation.h"
#include "aotc/ir/frames.h"
#include "aotc/ir/ir.h"

#include <llvm-c/Target.h>

static bool is_dynamic_alloca(LLVMValueRef instruction, LLVMBasicBlockRef entry) {
    return LLVMIsAAllocaInst(instruction) &&
           (LLVMGetInstructionParent(instruction) != entry || !LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)));
}

static void widen(LLVMBuilderRef builder, LLVMModuleRef module, LLVMValueRef alloca) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef size_type = LLVMInt64TypeInContext(context);
    uint64_t item_size = LLVMABISizeOfType(LLVMGetModuleDataLayout(module), LLVMGetAllocatedType(alloca));
    LLVMPositionBuilderBefore(builder, alloca);
    LLVMValueRef count = LLVMBuildIntCast2(builder, LLVMGetOperand(alloca, 0), size_type, false, "");
    LLVMValueRef size = LLVMBuildMul(builder, count, LLVMConstInt(size_type, item_size, false), "");
    size = LLVMBuildAdd(builder, size, LLVMConstInt(size_type, ALLOCA_GAP, false), "");
    LLVMValueRef wider = LLVMBuildArrayAlloca(builder, LLVMInt8TypeInContext(context), size, "");
    LLVMSetAlignment(wider, LLVMGetAlignment(alloca));
    LLVMReplaceAllUsesWith(alloca, wider);
    LLVMInstructionEraseFromParent(alloca);
}

int widen_dynamic_allocas(struct compilation *job) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(job->module));
    FOR_EACH_FUNCTION (function, job->module)
        FOR_EACH_BLOCK (block, function)
            for (LLVMValueRef each = LLVMGetFirstInstruction(block), next; each; each = next) {
                next = LLVMGetNextInstruction(each);
                if (is_dynamic_alloca(each, LLVMGetEntryBasicBlock(function)))
                    widen(builder, job->module, each);
            }
    LLVMDisposeBuilder(builder);
    return 0;
}
