#include "jit/compile/callees.h"

#include "aotc/ir/ir.h"

#include <stdlib.h>

/* Parsing a body is half of what compiling it costs. From this size on, a wrong guess wastes more than a request of its
 * own would. */
enum { LARGE_BODY_BYTES = 1000 };

/* Estimates the chance that any call reaches each block. A function is called many times, so a branch does not halve
 * it. */
static void estimate_reach(const struct flow *flow, float *reach) {
    const float branch_chance = 0.8F, case_chance = 0.3F;
    reach[0] = 1;
    for (uint32_t i = 0; i < flow->count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[i]);
        unsigned count = LLVMIsAInvokeInst(end) ? 1 : LLVMGetNumSuccessors(end);
        for (unsigned j = 0; j < count; j++) {
            float *next = &reach[number_of(&flow->numbers, LLVMGetSuccessor(end, j))];
            *next += (1 - *next) * reach[i] * (count == 1 ? 1 : count == 2 ? branch_chance : case_chance);
        }
        if (LLVMIsAUnreachableInst(end))
            reach[i] = 0;
    }
}

static void list_calls(const struct unit_ir *ir, LLVMBasicBlockRef block, float chance, struct buffer *out) {
    for (LLVMValueRef call = LLVMGetFirstInstruction(block); call; call = LLVMGetNextInstruction(call)) {
        struct callee callee = {link_of_callee(ir, call), chance};
        if (link_flags(ir, callee.link) & LINK_IS_SEPARABLE && ir->body_sizes[callee.link] < LARGE_BODY_BYTES)
            buffer_append(out, &callee, sizeof callee);
    }
}

const struct buffer *callees_of(struct unit_ir *ir, uint32_t link) {
    struct buffer *callees = &ir->callees[link];
    if (callees->size || ir->is_taken[link])
        return callees;
    struct flow flow;
    float *reach = flow_read(unit_ir_function(ir, link), &flow) ? calloc(flow.count, sizeof *reach) : NULL;
    if (reach)
        estimate_reach(&flow, reach);
    for (uint32_t i = 0; reach && i < flow.count; i++)
        list_calls(ir, flow.blocks[i], 0.9F * reach[i], callees);
    free(reach);
    flow_free(&flow);
    return callees;
}
