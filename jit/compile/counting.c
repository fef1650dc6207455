/*
 * First-tier code must be cheap to compile, so it counts by calling the runtime. Profiling code must be cheap to run,
 * so it counts in line. LLVM's own instrumentation would need compiler-rt, and a file to hand its counts back in.
 */
#include "jit/compile/counting.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"

#include <stddef.h>
#include <string.h>

struct counter {
    LLVMValueRef function;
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

static LLVMValueRef call_runtime(const struct counter *counter, const char *name) {
    LLVMValueRef counts = field(counter, 0), function = LLVMGetNamedFunction(counter->module, name);
    LLVMTypeRef pointer = LLVMTypeOf(counts);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(counter->context), &pointer, 1, false);
    if (!function) {
        function = LLVMAddFunction(counter->module, name, type);
        add_attribute(function, "nounwind", 0);
        if (!strcmp(name, POLL_FUNCTION))
            add_attribute(function, "cold", 0);
    }
    return LLVMBuildCall2(counter->builder, type, function, &counts, 1, "");
}

/* Returns the first instruction after the phis, the landing pad and the allocas, which must stay at the start. */
static LLVMValueRef first_free_place(LLVMBasicBlockRef block) {
    LLVMValueRef instruction = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(instruction) || LLVMIsALandingPadInst(instruction) || LLVMIsAAllocaInst(instruction))
        instruction = LLVMGetNextInstruction(instruction);
    return instruction;
}

static void count_lightly(const struct counter *counter, const struct flow *flow) {
    LLVMPositionBuilderBefore(counter->builder, first_free_place(flow->blocks[0]));
    call_runtime(counter, COUNT_CALL_FUNCTION);
    for (uint32_t i = 0; i < flow->count; i++) {
        if (!flow->facts[i].has_back_edge)
            continue;
        LLVMPositionBuilderBefore(counter->builder, LLVMGetBasicBlockTerminator(flow->blocks[i]));
        call_runtime(counter, COUNT_BACK_EDGE_FUNCTION);
    }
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
    call_runtime(counter, POLL_FUNCTION);
    LLVMBuildBr(builder, next);
}

static void count_calls(const struct counter *counter, LLVMBasicBlockRef entry) {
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

static void count_fully(const struct counter *counter, const struct slot_layout *layout) {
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
    count_calls(counter, flow->blocks[0]);
    for (uint32_t i = 0; i < flow->count; i++)
        if (flow->facts[i].has_back_edge)
            count_back_edges(counter, flow->blocks[i]);
}

bool add_counting(LLVMValueRef function, bool profiles, struct parcel_body *body) {
    struct slot_layout layout = {.site_count = 0};
    bool is_read = profiles ? lay_out_slots(function, &layout) : flow_read(function, &layout.flow);
    if (is_read) {
        LLVMModuleRef module = LLVMGetGlobalParent(function);
        LLVMContextRef context = LLVMGetModuleContext(module);
        struct counter counter = {
            function,           context, module, LLVMCreateBuilderInContext(context), LLVMInt64TypeInContext(context),
            body->counts_offset};
        remove_attribute(function, "memory");
        return_after_tail_calls(function);
        if (profiles)
            count_fully(&counter, &layout);
        else
            count_lightly(&counter, &layout.flow);
        LLVMDisposeBuilder(counter.builder);
    }
    body->slot_count = layout.slot_count;
    body->site_count = layout.site_count;
    flow_free(&layout.flow);
    return is_read;
}
