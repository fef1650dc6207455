/* Blocks, the edges between them, phis and the instructions that end a block. */
#include "jit/codegen/lowering.h"

#include <llvm/Config/llvm-config.h>
#include <stdlib.h>

uint32_t block_index(const struct lowering *lowering, LLVMBasicBlockRef source) {
    return (uint32_t)((struct source_block *)pointer_map_find(&lowering->blocks_by_source, source) - lowering->blocks);
}

static void list_blocks(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    graph->block_count = LLVMCountBasicBlocks(lowering->function);
    graph->blocks = NEW_ZEROED(graph->arena, struct block, graph->block_count);
    lowering->blocks = NEW_ARRAY(graph->arena, struct source_block, graph->block_count);
    LLVMBasicBlockRef source = LLVMGetFirstBasicBlock(lowering->function);
    for (uint32_t i = 0; source; i++, source = LLVMGetNextBasicBlock(source)) {
        lowering->blocks[i] = (struct source_block){source, NONE, 0, NONE, NULL};
        pointer_map_add(graph->arena, &lowering->blocks_by_source, source, &lowering->blocks[i]);
    }
}

static void list_edges(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    for (uint32_t from = 0; from < graph->block_count; from++) {
        struct block *block = &graph->blocks[from];
        LLVMValueRef end = LLVMGetBasicBlockTerminator(lowering->blocks[from].source);
        block->first_edge = graph->edges.count;
        for (unsigned i = 0, count = LLVMGetNumSuccessors(end); i < count; i++) {
            uint32_t to = block_index(lowering, LLVMGetSuccessor(end, i));
            uint32_t *edge = &lowering->blocks[to].edge_from_current;
            if (*edge != NONE && *edge >= block->first_edge)
                continue;
            *edge = graph->edges.count;
            PUSH(graph->arena, graph->edges, {from, to, 0, 0});
        }
        block->edge_count = graph->edges.count - block->first_edge;
    }
}

/* `arrivals` lists the edges into the block, linked through `next`. `edge_from` is working memory, by block. */
static void sort_phi_inputs(struct lowering *lowering, uint32_t block, uint32_t arrivals, const uint32_t *next,
                            uint32_t *edge_from) {
    LLVMValueRef first = LLVMGetFirstInstruction(lowering->blocks[block].source), phi;
    uint32_t count = 0, index = 0;
    for (phi = first; LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
        count++;
    for (uint32_t edge = arrivals; count && edge != NONE; edge = next[edge]) {
        edge_from[lowering->graph->edges.items[edge].from] = edge;
        lowering->edge_inputs[edge] = NEW_ZEROED(lowering->graph->arena, LLVMValueRef, count + 1);
    }
    for (phi = first; index < count; phi = LLVMGetNextInstruction(phi), index++)
        for (unsigned i = 0, incoming = LLVMCountIncoming(phi); i < incoming; i++)
            lowering->edge_inputs[edge_from[block_index(lowering, LLVMGetIncomingBlock(phi, i))]][index] =
                LLVMGetIncomingValue(phi, i);
}

/* Searching each phi for each of its predecessors would take quadratic time. */
static void sort_all_phi_inputs(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    uint32_t *arrivals = NEW_ARRAY(graph->arena, uint32_t, graph->block_count);
    uint32_t *edge_from = NEW_ARRAY(graph->arena, uint32_t, graph->block_count);
    uint32_t *next = NEW_ARRAY(graph->arena, uint32_t, graph->edges.count);
    lowering->edge_inputs = NEW_ZEROED(graph->arena, LLVMValueRef *, graph->edges.count);
    for (uint32_t block = 0; block < graph->block_count; block++)
        arrivals[block] = NONE;
    for (uint32_t edge = 0; edge < graph->edges.count; edge++) {
        next[edge] = arrivals[graph->edges.items[edge].to];
        arrivals[graph->edges.items[edge].to] = edge;
    }
    for (uint32_t block = 0; block < graph->block_count; block++)
        sort_phi_inputs(lowering, block, arrivals[block], next, edge_from);
}

void read_control_flow(struct lowering *lowering) {
    list_blocks(lowering);
    list_edges(lowering);
    sort_all_phi_inputs(lowering);
    order_blocks(lowering->graph);
}

LLVMValueRef begin_block(struct lowering *lowering, uint32_t block) {
    struct graph *graph = lowering->graph;
    struct block *facts = &graph->blocks[lowering->block = block];
    graph->block_start = facts->first_node = add_node(graph, (struct node){NODE_BLOCK, .index = block});
    for (uint32_t edge = facts->first_edge; edge < facts->first_edge + facts->edge_count; edge++)
        lowering->blocks[graph->edges.items[edge].to].edge_from_current = edge;
    LLVMValueRef instruction = LLVMGetFirstInstruction(lowering->blocks[block].source);
    for (; LLVMIsAPHINode(instruction); instruction = LLVMGetNextInstruction(instruction)) {
        struct value *phi = new_value(lowering, type_of(lowering, instruction));
        for (uint32_t i = 0; i < phi->type->part_count; i++)
            phi->parts[i] = add_node(graph, (struct node){NODE_PHI, .bank = bank_of_part(phi->type->parts[i])});
        define(lowering, instruction, phi);
    }
    return instruction;
}

/* ---- Terminators ---- */

static uint32_t edge_to(const struct lowering *lowering, LLVMValueRef terminator, unsigned successor) {
    return lowering->blocks[block_index(lowering, LLVMGetSuccessor(terminator, successor))].edge_from_current;
}

static void lower_phi_inputs(struct lowering *lowering, uint32_t edge) {
    struct graph *graph = lowering->graph;
    uint32_t first = graph->phi_inputs.count;
    for (LLVMValueRef *input = lowering->edge_inputs[edge]; input && *input; input++) {
        const struct value *value = value_of(lowering, *input);
        for (uint32_t i = 0; i < value->type->part_count; i++)
            PUSH(graph->arena, graph->phi_inputs, value->parts[i]);
    }
    graph->edges.items[edge].first_input = first;
    graph->edges.items[edge].input_count = graph->phi_inputs.count - first;
}

static void end_block(struct lowering *lowering, struct node terminator) {
    const struct block *block = &lowering->graph->blocks[lowering->block];
    for (uint32_t i = 0; i < block->edge_count; i++)
        lower_phi_inputs(lowering, block->first_edge + i);
    add_node(lowering->graph, terminator);
}

static void lower_branch(struct lowering *lowering, LLVMValueRef branch) {
    struct node node = {.kind = NODE_JUMP};
    if (LLVMIsConditional(branch)) {
        node_id truth = value_of(lowering, LLVMGetCondition(branch))->parts[0];
        count_branch(lowering, truth);
        if (lowering->graph->blocks[lowering->block].edge_count == 2)
            node = node_testing(lowering->graph, NODE_BRANCH, truth);
    }
    node.index = edge_to(lowering, branch, 0);
    end_block(lowering, node);
}

static LLVMValueRef case_value(LLVMValueRef instruction, unsigned successor) {
#if LLVM_VERSION_MAJOR >= 22
    return LLVMGetSwitchCaseValue(instruction, successor);
#else
    return LLVMGetOperand(instruction, 2 * successor);
#endif
}

static int compare_cases(const void *left, const void *right) {
    uint64_t a = ((const struct switch_case *)left)->value, b = ((const struct switch_case *)right)->value;
    return (a > b) - (a < b);
}

/* A switch on a wide integer becomes one on the number of the case that matches. */
static node_id number_wide_cases(struct lowering *lowering, LLVMValueRef instruction, const struct value *value) {
    node_id number = add_constant(lowering->graph, 0);
    for (unsigned i = 1; i < LLVMGetNumSuccessors(instruction); i++) {
        node_id matches = compare_integers(lowering, value, LLVMIntEQ, value_of(lowering, case_value(instruction, i)));
        number = add_select(lowering->graph, matches, add_constant(lowering->graph, i), number);
    }
    return number;
}

static void lower_switch(struct lowering *lowering, LLVMValueRef instruction) {
    struct graph *graph = lowering->graph;
    const struct value *value = operand_of(lowering, instruction, 0);
    bool is_wide = value->type->part_count > 1;
    uint32_t first = graph->cases.count, count = LLVMGetNumSuccessors(instruction) - 1;
    for (unsigned i = 1; i <= count; i++)
        PUSH(graph->arena, graph->cases,
             {is_wide ? i : LLVMConstIntGetZExtValue(case_value(instruction, i)), edge_to(lowering, instruction, i)});
    PUSH(graph->arena, graph->cases, {0, edge_to(lowering, instruction, 0)});
    qsort(graph->cases.items + first, count, sizeof *graph->cases.items, compare_cases);
    node_id word = is_wide ? number_wide_cases(lowering, instruction, value) : as_word(lowering, value, false);
    end_block(lowering, (struct node){NODE_SWITCH, .in = {word}, .count = count, .index = first});
}

static void lower_indirect_jump(struct lowering *lowering, LLVMValueRef instruction) {
    if (lowering->has_indirect_jump)
        give_up(lowering, "a second indirectbr");
    lowering->has_indirect_jump = true;
    end_block(lowering, (struct node){NODE_INDIRECT_JUMP, .in = {operand_of(lowering, instruction, 0)->parts[0]}});
}

/* What the landing pad's phis take must exist before the call, and what the other block's take may be its result. */
static void lower_invoke(struct lowering *lowering, LLVMValueRef invoke) {
    struct graph *graph = lowering->graph;
    uint32_t normal = edge_to(lowering, invoke, 0), exceptional = edge_to(lowering, invoke, 1);
    LLVMValueRef callee = LLVMGetCalledValue(invoke);
    if (LLVMIsAInlineAsm(callee) || (LLVMIsAFunction(callee) && LLVMGetIntrinsicID(callee)))
        give_up(lowering, "an invoke of assembly or of an intrinsic");
    lower_phi_inputs(lowering, exceptional);
    define(lowering, invoke, lower_call(lowering, invoke));
    note_invoke(lowering, exceptional, LLVMGetUnwindDest(invoke));
    lower_phi_inputs(lowering, normal);
    add_node(graph, (struct node){NODE_JUMP, .index = normal});
}

static void lower_resume(struct lowering *lowering, LLVMValueRef instruction) {
    const struct value *pair = operand_of(lowering, instruction, 0);
    if (!pair->type->part_count || pair->type->parts[0].kind != TYPE_INTEGER)
        give_up(lowering, "an unknown form of exception");
    const struct value *exception = scalar(lowering, integer_type(lowering, 64), pair->parts[0]);
    call_library(lowering, "_Unwind_Resume", NULL, &exception, 1);
    add_node(lowering->graph, (struct node){.kind = NODE_TRAP});
}

void lower_terminator(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode) {
    switch (opcode) {
    case LLVMBr:
        lower_branch(lowering, instruction);
        break;
    case LLVMSwitch:
        lower_switch(lowering, instruction);
        break;
    case LLVMIndirectBr:
        lower_indirect_jump(lowering, instruction);
        break;
    case LLVMInvoke:
        lower_invoke(lowering, instruction);
        break;
    case LLVMResume:
        lower_resume(lowering, instruction);
        break;
    case LLVMRet:
        lower_return(lowering, instruction);
        break;
    case LLVMUnreachable:
        add_node(lowering->graph, (struct node){.kind = NODE_TRAP});
        break;
    default:
        give_up(lowering, "an unknown terminator");
    }
}
