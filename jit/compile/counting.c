/* LLVM's own instrumentation would need compiler-rt, and a file to hand its counts back in. */
#include "jit/compile/counting.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"
#include "jit/compile/continuation.h"
#include "jit/compile/handover.h"

#include <stddef.h>
#include <stdlib.h>

struct counter {
    LLVMValueRef function; /* that has the blocks */
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef word;
    uint32_t offset; /* of its method_counts */
};

bool is_indirect_call(LLVMValueRef instruction) {
    LLVMValueRef callee = is_call(instruction) ? LLVMGetCalledValue(instruction) : NULL;
    return callee && !LLVMIsConstant(callee) && !LLVMIsAInlineAsm(callee);
}

bool needs_branch_slot(const struct flow *flow, uint32_t block) {
    LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[block]);
    if (!LLVMIsABranchInst(end) || !LLVMIsConditional(end))
        return false;
    return flow->facts[number_of(&flow->numbers, LLVMGetSuccessor(end, 0))].predecessor_count > 1 &&
           flow->facts[number_of(&flow->numbers, LLVMGetSuccessor(end, 1))].predecessor_count > 1;
}

bool lay_out_slots(LLVMValueRef function, struct slot_layout *out) {
    *out = (struct slot_layout){.site_count = 0};
    if (!flow_read(function, &out->flow))
        return false;
    FOR_EACH_INSTRUCTION (instruction, function)
        out->site_count += is_indirect_call(instruction);
    out->first_block = 2 * out->site_count;
    out->slot_count = out->first_branch = out->first_block + out->flow.count;
    for (uint32_t i = 0; i < out->flow.count; i++)
        out->slot_count += needs_branch_slot(&out->flow, i);
    return true;
}

static LLVMValueRef number(const struct counter *counter, int64_t value) {
    return LLVMConstInt(counter->word, (uint64_t)value, true);
}

LLVMValueRef counts_symbol(LLVMModuleRef module) {
    LLVMValueRef counts = LLVMGetNamedGlobal(module, COUNTS_SYMBOL);
    if (!counts) {
        LLVMTypeRef byte = LLVMInt8TypeInContext(LLVMGetModuleContext(module));
        counts = LLVMAddGlobal(module, LLVMArrayType2(byte, 0), COUNTS_SYMBOL);
        LLVMSetVisibility(counts, LLVMHiddenVisibility);
    }
    return counts;
}

static LLVMValueRef field(const struct counter *counter, size_t offset) {
    LLVMValueRef distance = number(counter, (int64_t)(counter->offset + offset));
    return LLVMConstGEP2(LLVMInt8TypeInContext(counter->context), counts_symbol(counter->module), &distance, 1);
}

static LLVMValueRef slot(const struct counter *counter, uint32_t index) {
    return field(counter, offsetof(struct method_counts, slots) + index * sizeof(uint64_t));
}

static LLVMValueRef load(const struct counter *counter, LLVMValueRef place) {
    return LLVMBuildLoad2(counter->builder, counter->word, place, "");
}

static LLVMValueRef add_to(const struct counter *counter, LLVMValueRef place, LLVMValueRef step) {
    LLVMValueRef sum = LLVMBuildAdd(counter->builder, load(counter, place), step, "");
    LLVMBuildStore(counter->builder, sum, place);
    return sum;
}

static void call_poll(const struct counter *counter) {
    LLVMValueRef counts = field(counter, 0), function = LLVMGetNamedFunction(counter->module, POLL_FUNCTION);
    LLVMTypeRef pointer = LLVMTypeOf(counts);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(counter->context), &pointer, 1, false);
    if (!function) {
        function = LLVMAddFunction(counter->module, POLL_FUNCTION, type);
        add_attribute(function, "nounwind", 0);
        add_attribute(function, "cold", 0);
    }
    LLVMBuildCall2(counter->builder, type, function, &counts, 1, "");
}

LLVMValueRef first_free_place(LLVMBasicBlockRef block) {
    LLVMValueRef instruction = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(instruction) || LLVMIsALandingPadInst(instruction) || LLVMIsAAllocaInst(instruction))
        instruction = LLVMGetNextInstruction(instruction);
    return instruction;
}

/* Finds a call's commonest target by Boyer and Moore's majority vote, in two slots: the candidate and its lead. */
static void vote_on_target(const struct counter *counter, LLVMValueRef call, uint32_t site) {
    LLVMBuilderRef builder = counter->builder;
    LLVMPositionBuilderBefore(builder, call);
    LLVMValueRef target = LLVMBuildPtrToInt(builder, LLVMGetCalledValue(call), counter->word, "");
    LLVMValueRef is_open =
        LLVMBuildICmp(builder, LLVMIntSLE, load(counter, slot(counter, 2 * site + 1)), number(counter, 0), "");
    LLVMValueRef leader = LLVMBuildSelect(builder, is_open, target, load(counter, slot(counter, 2 * site)), "");
    LLVMBuildStore(builder, leader, slot(counter, 2 * site));
    LLVMValueRef agrees = LLVMBuildICmp(builder, LLVMIntEQ, leader, target, "");
    add_to(counter, slot(counter, 2 * site + 1),
           LLVMBuildSelect(builder, agrees, number(counter, 1), number(counter, -1), ""));
}

/* Polls if `is_due`, and branches to `next`. */
static void poll_if(const struct counter *counter, LLVMValueRef is_due, LLVMBasicBlockRef next) {
    LLVMBuilderRef builder = counter->builder;
    LLVMBasicBlockRef poll = LLVMAppendBasicBlockInContext(counter->context, counter->function, "");
    weigh_as_never_taken(LLVMBuildCondBr(builder, is_due, poll, next));
    LLVMPositionBuilderAtEnd(builder, poll);
    call_poll(counter);
    LLVMBuildBr(builder, next);
}

static void count_event(const struct counter *counter, size_t total, LLVMBasicBlockRef next) {
    add_to(counter, field(counter, total), number(counter, 1));
    LLVMValueRef left = add_to(counter, field(counter, offsetof(struct method_counts, countdown)), number(counter, -1));
    poll_if(counter, LLVMBuildICmp(counter->builder, LLVMIntSLT, left, number(counter, 0), ""), next);
}

static void count_calls(const struct counter *counter) {
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(counter->function);
    LLVMPositionBuilderAtEnd(counter->builder, LLVMInsertBasicBlockInContext(counter->context, entry, ""));
    for (LLVMValueRef instruction = LLVMGetFirstInstruction(entry), next; instruction; instruction = next) {
        next = LLVMGetNextInstruction(instruction);
        if (LLVMIsAAllocaInst(instruction) && LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)))
            move_to_builder(counter->builder, instruction);
    }
    count_event(counter, offsetof(struct method_counts, calls), entry);
}

static void count_back_edges(const struct counter *counter, LLVMBasicBlockRef block) {
    LLVMBasicBlockRef tail = split_block(counter->builder, LLVMGetBasicBlockTerminator(block));
    LLVMMoveBasicBlockAfter(tail, block);
    count_event(counter, offsetof(struct method_counts, back_edges), tail);
}

static void count_blocks(const struct counter *counter, const struct slot_layout *layout) {
    const struct flow *flow = &layout->flow;
    uint32_t site = 0, branch = layout->first_branch;
    FOR_EACH_INSTRUCTION (instruction, counter->function)
        if (is_indirect_call(instruction))
            vote_on_target(counter, instruction, site++);
    for (uint32_t i = 0; i < flow->count; i++) {
        LLVMPositionBuilderBefore(counter->builder, first_free_place(flow->blocks[i]));
        add_to(counter, slot(counter, layout->first_block + i), number(counter, 1));
        if (!needs_branch_slot(flow, i))
            continue;
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[i]);
        LLVMPositionBuilderBefore(counter->builder, end);
        add_to(counter, slot(counter, branch++),
               LLVMBuildZExt(counter->builder, LLVMGetCondition(end), counter->word, ""));
    }
}

/* ---- Gates ---- */

/* Counts a turn at the start of the gate's block, and returns the continuation that the gate holds. */
static LLVMValueRef read_gate(const struct counter *counter, LLVMBasicBlockRef block, uint32_t offset) {
    LLVMPositionBuilderBefore(counter->builder, first_free_place(block));
    add_to(counter, field(counter, offset + offsetof(struct gate_state, turns)), number(counter, 1));
    LLVMValueRef state = field(counter, offset + offsetof(struct gate_state, continuation));
    LLVMValueRef continuation = LLVMBuildLoad2(counter->builder, LLVMTypeOf(state), state, "");
    LLVMSetVolatile(continuation, true);
    return continuation;
}

/*
 * Returns, for each gate whose block is wanted, a block that hands its values over; or NULL. A NULL `is_wanted` stands
 * for all. This comes before any edit that may replace a value, and itself splits no block, so nothing leads to the
 * exits until connect_exit().
 */
static LLVMBasicBlockRef *build_exits(const struct counter *counter, const struct gates *gates, uint32_t slot_count,
                                      const bool *is_wanted) {
    LLVMBuilderRef builder = counter->builder;
    LLVMBasicBlockRef *exits = calloc(BUFFER_COUNT(&gates->items, struct gate) + 1, sizeof(LLVMBasicBlockRef));
    if (!exits || !gates->items.size)
        return exits;
    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(counter->function)));
    LLVMValueRef room = LLVMBuildArrayAlloca(builder, counter->word, number(counter, 1), "");
    uint64_t size = sizeof(uint64_t);
    for (uint32_t i = 0; i < BUFFER_COUNT(&gates->items, struct gate); i++) {
        const struct gate *gate = &BUFFER_ITEMS(&gates->items, struct gate)[i];
        if (is_wanted && !is_wanted[gate->block])
            continue;
        LLVMValueRef continuation =
            read_gate(counter, gates->graph.blocks[gate->block], gate_state_offset(slot_count, i));
        exits[i] = LLVMAppendBasicBlockInContext(counter->context, counter->function, "");
        LLVMPositionBuilderAtEnd(builder, exits[i]);
        struct handover handover = {builder, room, 0};
        FOR_EACH (const LLVMValueRef, value, &gate->values)
            handover_store(&handover, is_variable(*value)
                                          ? LLVMBuildLoad2(builder, LLVMGetAllocatedType(*value), *value, "")
                                          : *value);
        size = handover.offset > size ? handover.offset : size;
        build_handover_call(builder, counter->function, continuation, room);
    }
    LLVMSetOperand(room, 0, number(counter, (int64_t)(size / sizeof(uint64_t))));
    return exits;
}

/* Branches to the exit just after its gate is read. A continuation may have put stores of the phis before that. */
static void connect_exit(const struct counter *counter, LLVMBasicBlockRef exit) {
    LLVMBuilderRef builder = counter->builder;
    LLVMValueRef continuation = LLVMGetCalledValue(LLVMGetPreviousInstruction(LLVMGetBasicBlockTerminator(exit)));
    LLVMBasicBlockRef rest = split_block(builder, LLVMGetNextInstruction(continuation));
    LLVMMoveBasicBlockAfter(rest, LLVMGetInstructionParent(continuation));
    weigh_as_never_taken(LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, continuation, ""), exit, rest));
}

/* Updates of one shared countdown would wait for each other, which takes longer than a short case does. */
static void poll_by_turns(const struct counter *counter, LLVMBasicBlockRef block, uint32_t offset) {
    LLVMBuilderRef builder = counter->builder;
    LLVMBasicBlockRef rest = split_block(builder, first_free_place(block));
    LLVMValueRef turns = load(counter, field(counter, offset + offsetof(struct gate_state, turns)));
    LLVMValueRef mask = number(counter, SURPRISES_PER_POLL - 1);
    poll_if(counter, LLVMBuildICmp(builder, LLVMIntEQ, LLVMBuildAnd(builder, turns, mask, ""), mask, ""), rest);
}

/* ---- The whole ---- */

static struct counter counter_for(LLVMValueRef function, const struct parcel_body *body) {
    LLVMModuleRef module = LLVMGetGlobalParent(function);
    LLVMContextRef context = LLVMGetModuleContext(module);
    return (struct counter){
        function,           context, module, LLVMCreateBuilderInContext(context), LLVMInt64TypeInContext(context),
        body->counts_offset};
}

static bool instrument(struct counter *counter, const struct slot_layout *layout, const struct gates *gates,
                       const struct parcel_body *body) {
    const struct flow *flow = &layout->flow;
    remove_attribute(counter->function, "memory");
    return_after_tail_calls(counter->function);
    if (layout->slot_count)
        count_blocks(counter, layout);
    LLVMBasicBlockRef *exits = build_exits(counter, gates, layout->slot_count, NULL);
    if (exits && body->entry_gate)
        counter->function = make_continuation(counter->function, body->link, gates, body->entry_gate - 1U);
    bool is_whole = exits && counter->function;
    if (is_whole && body->entry_gate && layout->slot_count) { /* a profile with no entry would count as none */
        LLVMPositionBuilderBefore(counter->builder, first_free_place(LLVMGetEntryBasicBlock(counter->function)));
        add_to(counter, slot(counter, layout->first_block), number(counter, 1));
    }
    if (is_whole)
        count_calls(counter);
    for (uint32_t i = 0; is_whole && i < flow->count; i++)
        if (flow->facts[i].has_back_edge)
            count_back_edges(counter, flow->blocks[i]);
    for (uint32_t i = 0; is_whole && i < body->gate_count; i++)
        connect_exit(counter, exits[i]);
    free(exits);
    return is_whole;
}

bool add_counting(LLVMValueRef function, bool profiles, struct parcel_body *body) {
    struct slot_layout layout = {.site_count = 0};
    struct gates gates;
    bool is_read = gates_find(function, &gates) &&
                   (profiles ? lay_out_slots(function, &layout) : flow_read(function, &layout.flow));
    body->gate_count = (uint16_t)BUFFER_COUNT(&gates.items, struct gate);
    if (is_read) {
        struct counter counter = counter_for(function, body);
        is_read = instrument(&counter, &layout, &gates, body);
        LLVMDisposeBuilder(counter.builder);
    }
    gates_free(&gates);
    body->slot_count = layout.slot_count;
    body->site_count = layout.site_count;
    flow_free(&layout.flow);
    return is_read;
}

LLVMValueRef add_rare_gates(LLVMValueRef function, bool *is_rare, struct parcel_body *body) {
    struct gates gates;
    struct counter counter = counter_for(function, body);
    bool is_read = gates_find(function, &gates);
    LLVMBasicBlockRef *exits = is_read && is_rare ? build_exits(&counter, &gates, 0, is_rare) : NULL;
    if (!is_read || (is_rare && !exits))
        counter.function = NULL;
    else if (body->entry_gate)
        counter.function = make_continuation(function, body->link, &gates, body->entry_gate - 1U);
    for (uint32_t i = 0; exits && counter.function && i < BUFFER_COUNT(&gates.items, struct gate); i++) {
        uint32_t block = BUFFER_ITEMS(&gates.items, struct gate)[i].block;
        if (!exits[i])
            continue;
        connect_exit(&counter, exits[i]);
        poll_by_turns(&counter, gates.graph.blocks[block], gate_state_offset(0, i));
        remove_attribute(counter.function, "memory");
        is_rare[block] = false;
        body->gate_count = (uint16_t)(i + 1);
    }
    free(exits);
    gates_free(&gates);
    LLVMDisposeBuilder(counter.builder);
    return counter.function;
}
