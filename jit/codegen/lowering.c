/* Checks a function as a whole, and takes its blocks through the lowering in the order of the code. */
#include "jit/codegen/lowering.h"

static void check_function(struct lowering *lowering) {
    LLVMValueRef function = lowering->function;
    if (LLVMGetGC(function) || LLVMHasPrologueData(function) || LLVMHasPrefixData(function))
        give_up(lowering, "a garbage collector, or data before the code");
    lowering->attributes = read_attributes(&lowering->facts->attributes, function, LLVMAttributeFunctionIndex);
    lowering->graph->probes_stack = lowering->attributes & ASKS_STACK_PROBES;
    lowering->graph->locals_size = lowering->attributes & ASKS_CANARY ? CANARY_ROOM : 0;
}

static void lower_block(struct lowering *lowering, uint32_t block) {
    LLVMValueRef instruction = begin_block(lowering, block), next;
    if (!block) {
        lower_parameters(lowering);
        lower_static_allocas(lowering);
        count_entry(lowering);
    }
    if (LLVMIsALandingPadInst(instruction)) {
        define(lowering, instruction, lower_landing_pad(lowering, instruction));
        instruction = LLVMGetNextInstruction(instruction);
    }
    add_gate(lowering);
    count_block(lowering);
    for (; (next = LLVMGetNextInstruction(instruction)); instruction = next) {
        const struct value *value = lower_operation(lowering, instruction, LLVMGetInstructionOpcode(instruction));
        if (value && LLVMGetFirstUse(instruction))
            define(lowering, instruction, value);
    }
    count_back_edge(lowering);
    lower_terminator(lowering, instruction, LLVMGetInstructionOpcode(instruction));
    lowering->graph->blocks[block].last_node = lowering->graph->nodes.count - 1;
}

struct profile_shape lower_function(struct unit_facts *facts, LLVMValueRef function, enum codegen_counting counting,
                                    struct graph *graph) {
    struct lowering lowering = {graph, facts, function, .counting = counting};
    graph->exceptions.actions.arena = graph->exceptions.filters.arena = graph->arena;
    add_constant(graph, 0); /* so that no real node is number 0 */
    check_function(&lowering);
    read_control_flow(&lowering);
    struct profile_shape shape = lay_out_counters(&lowering);
    for (uint32_t rank = 0; rank < graph->rank_count; rank++)
        lower_block(&lowering, graph->order[rank]);
    bool has_canary =
        lowering.attributes & ASKS_CANARY_ALWAYS || (lowering.attributes & ASKS_CANARY && lowering.has_stack_memory);
    graph->canary_failure_symbol = has_canary ? symbol_of_library_call(&lowering, "__stack_chk_fail") : NONE;
    return shape;
}
