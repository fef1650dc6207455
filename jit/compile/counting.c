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

/* Returns the first instruction after the phis, the landing pad and the allocas, which must stay at the start. */
static LLVMValueRef first_free_place(LLVMBasicBlockRef block) {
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

/* Counts one event, polls if the countdown has run out, and branches to `next`. */
static void count_event(const struct counter *counter, size_t total, LLVMBasicBlockRef next) {
    LLVMBuilderRef builder = counter->builder;
    add_to(counter, field(counter, total), number(counter, 1));
    LLVMValueRef left = add_to(counter, field(counter, offsetof(struct method_counts, countdown)), number(counter, -1));
    LLVMBasicBlockRef poll = LLVMAppendBasicBlockInContext(counter->context, counter->function, "");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, left, number(counter, 0), ""), poll, next);
    LLVMPositionBuilderAtEnd(builder, poll);
    call_poll(counter);
    LLVMBuildBr(builder, next);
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

/* Returns a block for each gate that hands its values over, or NULL. These are built before any edit that may replace
 * a value. Nothing leads to them yet, and their calls have no callee. */
static LLVMBasicBlockRef *build_exits(const struct counter *counter, const struct gates *gates) {
    LLVMBuilderRef builder = counter->builder;
    LLVMBasicBlockRef *exits = calloc(BUFFER_COUNT(&gates->items, struct gate) + 1, sizeof(LLVMBasicBlockRef));
    if (!exits || !gates->items.size)
        return exits;
    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(counter->function)));
    LLVMValueRef room = LLVMBuildArrayAlloca(builder, counter->word, number(counter, 1), "");
    uint64_t size = sizeof(uint64_t), count = 0;
    FOR_EACH (const struct gate, gate, &gates->items) {
        LLVMPositionBuilderAtEnd(builder, exits[count++] =
                                              LLVMAppendBasicBlockInContext(counter->context, counter->function, ""));
        struct handover handover = {builder, room, 0};
        FOR_EACH (const LLVMValueRef, value, &gate->values)
            handover_store(&handover, is_variable(*value)
                                          ? LLVMBuildLoad2(builder, LLVMGetAllocatedType(*value), *value, "")
                                          : *value);
        size = handover.offset > size ? handover.offset : size;
        build_handover_call(builder, counter->function, LLVMGetPoison(LLVMTypeOf(room)), room);
    }
    LLVMSetOperand(room, 0, number(counter, (int64_t)(size / sizeof(uint64_t))));
    return exits;
}

static void build_gate(const struct counter *counter, LLVMBasicBlockRef head, uint32_t offset, LLVMBasicBlockRef exit) {
    LLVMBuilderRef builder = counter->builder;
    LLVMBasicBlockRef rest = split_block(builder, first_free_place(head));
    LLVMMoveBasicBlockAfter(rest, head);
    add_to(counter, field(counter, offset + offsetof(struct gate_state, turns)), number(counter, 1));
    LLVMValueRef state = field(counter, offset + offsetof(struct gate_state, continuation));
    LLVMValueRef continuation = LLVMBuildLoad2(builder, LLVMTypeOf(state), state, "");
    LLVMSetVolatile(continuation, true);
    weigh_as_never_taken(LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, continuation, ""), exit, rest));
    LLVMValueRef call = LLVMGetPreviousInstruction(LLVMGetBasicBlockTerminator(exit));
    LLVMSetOperand(call, (unsigned)LLVMGetNumOperands(call) - 1, continuation);
}

/* ---- The whole ---- */

static bool instrument(struct counter *counter, const struct slot_layout *layout, const struct gates *gates,
                       const struct parcel_body *body) {
    const struct flow *flow = &layout->flow;
    remove_attribute(counter->function, "memory");
    return_after_tail_calls(counter->function);
    if (layout->slot_count)
        count_blocks(counter, layout);
    LLVMBasicBlockRef *exits = build_exits(counter, gates);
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
        build_gate(counter, flow->blocks[BUFFER_ITEMS(&gates->items, struct gate)[i].block],
                   gate_state_offset(layout->slot_count, i), exits[i]);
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
        LLVMModuleRef module = LLVMGetGlobalParent(function);
        LLVMContextRef context = LLVMGetModuleContext(module);
        struct counter counter = {
            function,           context, module, LLVMCreateBuilderInContext(context), LLVMInt64TypeInContext(context),
            body->counts_offset};
        is_read = instrument(&counter, &layout, &gates, body);
        LLVMDisposeBuilder(counter.builder);
    }
    gates_free(&gates);
    body->slot_count = layout.slot_count;
    body->site_count = layout.site_count;
    flow_free(&layout.flow);
    return is_read;
}
