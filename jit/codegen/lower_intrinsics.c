/* Finds an intrinsic's lowering, and has those for memory, the stack, hints and reductions. */
#include "jit/codegen/intrinsics.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <stdio.h>

enum { VA_LIST_SIZE = 24, NAME_SIZE = 64 };

/* The functions of this file read their own operands, some of which are metadata. */
static node_id word_operand(struct lowering *lowering, const struct intrinsic_call *call, unsigned index) {
    return as_word(lowering, operand_of(lowering, call->instruction, index), false);
}

static struct value *lower_hint(struct lowering *lowering, const struct intrinsic_call *call) {
    return zero_of(lowering, call->type);
}

static struct value *lower_identity(struct lowering *lowering, const struct intrinsic_call *call) {
    return operand_of(lowering, call->instruction, 0);
}

static struct value *lower_is_constant(struct lowering *lowering, const struct intrinsic_call *call) {
    LLVMValueRef operand = LLVMGetOperand(call->instruction, 0);
    return integer(lowering, call->type, LLVMIsAConstantInt(operand) || LLVMIsAConstantFP(operand));
}

static struct value *lower_instruction(struct lowering *lowering, const struct intrinsic_call *call) {
    add_node(lowering->graph, (struct node){NODE_INSTRUCTION, .opcode = call->intrinsic->variant});
    return NULL;
}

/* ---- Memory ---- */

/* The variant says whether it fills the bytes. The intrinsic has the name of the function that does the same. */
static struct value *lower_block_operation(struct lowering *lowering, const struct intrinsic_call *call) {
    node_id to = word_operand(lowering, call, 0), from = word_operand(lowering, call, 1);
    node_id size = word_operand(lowering, call, 2);
    if (call->intrinsic->variant)
        fill_memory(lowering, to, from, size);
    else
        copy_memory(lowering, to, from, size, call->intrinsic->name);
    return NULL;
}

static struct value *lower_relative_load(struct lowering *lowering, const struct intrinsic_call *call) {
    struct graph *graph = lowering->graph;
    node_id table = word_operand(lowering, call, 0);
    node_id entry = add_index(graph, table, as_word(lowering, operand_of(lowering, call->instruction, 1), true), 1);
    node_id distance = add_extension(graph, add_load(graph, BANK_GENERAL, 4, entry, 0), 32, true);
    return scalar(lowering, call->type, add_index(graph, table, distance, 1));
}

static struct value *lower_va_start(struct lowering *lowering, const struct intrinsic_call *call) {
    start_variable_arguments(lowering, word_operand(lowering, call, 0));
    return NULL;
}

static struct value *lower_va_copy(struct lowering *lowering, const struct intrinsic_call *call) {
    node_id to = word_operand(lowering, call, 0), from = word_operand(lowering, call, 1);
    copy_memory(lowering, to, from, add_constant(lowering->graph, VA_LIST_SIZE), "memcpy");
    return NULL;
}

/* ---- The stack ---- */

static node_id read_register(struct lowering *lowering, enum x86_register reg) {
    return add_node(lowering->graph, (struct node){NODE_RESULT, .reg = reg});
}

static struct value *lower_stack_save(struct lowering *lowering, const struct intrinsic_call *call) {
    return scalar(lowering, call->type, read_register(lowering, RSP));
}

static struct value *lower_stack_restore(struct lowering *lowering, const struct intrinsic_call *call) {
    add_node(lowering->graph, (struct node){NODE_SET_STACK, .in = {word_operand(lowering, call, 0)}});
    return NULL;
}

/* The variant says whether it is the return address that is wanted. */
static struct value *lower_frame_address(struct lowering *lowering, const struct intrinsic_call *call) {
    if (!LLVMIsNull(LLVMGetOperand(call->instruction, 0)))
        give_up(lowering, "the address of an outer frame");
    node_id frame = read_register(lowering, RBP);
    return scalar(lowering, call->type,
                  call->intrinsic->variant ? add_load(lowering->graph, BANK_GENERAL, 8, frame, 8) : frame);
}

static struct value *lower_selector(struct lowering *lowering, const struct intrinsic_call *call) {
    return integer(lowering, call->type, selector_of(lowering, LLVMGetOperand(call->instruction, 0)));
}

/* ---- Reductions. The variant is an opcode, or else the predicate by which a lane replaces the result so far. ---- */

static struct value *lower_reduction(struct lowering *lowering, const struct intrinsic_call *call) {
    int variant = call->intrinsic->variant;
    bool is_float = call->type->kind != TYPE_INTEGER; /* then a starting value comes first */
    const struct value *vector = operand_of(lowering, call->instruction, is_float);
    struct value *result = lane_of(lowering, operand_of(lowering, call->instruction, 0), 0);
    for (unsigned i = !is_float; i < vector->type->lane_count; i++) {
        const struct value *lane = lane_of(lowering, vector, i);
        if (variant >= LLVMIntEQ)
            result = choose(lowering, compare_integers(lowering, lane, variant, result), lane, result);
        else
            result = (is_float ? float_operation : integer_operation)(lowering, variant, result, lane);
    }
    return result;
}

static const struct intrinsic other_intrinsics[] = {
    {"lifetime.start", lower_hint, 0, false},
    {"lifetime.end", lower_hint, 0, false},
    {"invariant.start", lower_hint, 0, false},
    {"invariant.end", lower_hint, 0, false},
    {"assume", lower_hint, 0, false},
    {"experimental.noalias.scope.decl", lower_hint, 0, false},
    {"dbg.declare", lower_hint, 0, false},
    {"dbg.value", lower_hint, 0, false},
    {"dbg.label", lower_hint, 0, false},
    {"donothing", lower_hint, 0, false},
    {"sideeffect", lower_hint, 0, false},
    {"prefetch", lower_hint, 0, false},
    {"var.annotation", lower_hint, 0, false},
    {"va_end", lower_hint, 0, false},
    {"expect", lower_identity, 0, false},
    {"expect.with.probability", lower_identity, 0, false},
    {"launder.invariant.group", lower_identity, 0, false},
    {"strip.invariant.group", lower_identity, 0, false},
    {"threadlocal.address", lower_identity, 0, false},
    {"is.constant", lower_is_constant, 0, false},
    {"trap", lower_instruction, X86_UD2, false},
    {"debugtrap", lower_instruction, X86_INT3, false},
    {"x86.sse2.pause", lower_instruction, X86_PAUSE, false},
    {"memcpy", lower_block_operation, false, false},
    {"memmove", lower_block_operation, false, false},
    {"memset", lower_block_operation, true, false},
    {"load.relative", lower_relative_load, 0, false},
    {"va_start", lower_va_start, 0, false},
    {"va_copy", lower_va_copy, 0, false},
    {"stacksave", lower_stack_save, 0, false},
    {"stackrestore", lower_stack_restore, 0, false},
    {"frameaddress", lower_frame_address, false, false},
    {"returnaddress", lower_frame_address, true, false},
    {"eh.typeid.for", lower_selector, 0, false},
    {"vector.reduce.add", lower_reduction, LLVMAdd, false},
    {"vector.reduce.mul", lower_reduction, LLVMMul, false},
    {"vector.reduce.and", lower_reduction, LLVMAnd, false},
    {"vector.reduce.or", lower_reduction, LLVMOr, false},
    {"vector.reduce.xor", lower_reduction, LLVMXor, false},
    {"vector.reduce.fadd", lower_reduction, LLVMFAdd, false},
    {"vector.reduce.fmul", lower_reduction, LLVMFMul, false},
    {"vector.reduce.smax", lower_reduction, LLVMIntSGT, true},
    {"vector.reduce.smin", lower_reduction, LLVMIntSLT, true},
    {"vector.reduce.umax", lower_reduction, LLVMIntUGT, false},
    {"vector.reduce.umin", lower_reduction, LLVMIntULT, false},
    {0},
};

/* ---- Dispatch ---- */

struct known_intrinsic {
    const struct intrinsic *intrinsic;
    bool is_lanewise;
};

/* One name can begin with another, so LLVM has the last word. */
static bool is_named(LLVMValueRef callee, const char *short_name) {
    char name[NAME_SIZE];
    if (!starts_with(name_of(callee) + strlen("llvm."), short_name))
        return false;
    int length = snprintf(name, sizeof name, "llvm.%s", short_name);
    return LLVMLookupIntrinsicID(name, (size_t)length) == LLVMGetIntrinsicID(callee);
}

static const struct known_intrinsic *find_intrinsic(struct lowering *lowering, LLVMValueRef callee) {
    static const struct intrinsic *const tables[] = {other_intrinsics, integer_intrinsics, float_intrinsics};
    struct unit_facts *facts = lowering->facts;
    struct known_intrinsic *known = pointer_map_find(&facts->intrinsics, callee);
    for (size_t i = 0; !known && i < COUNT_OF(tables); i++) {
        for (const struct intrinsic *intrinsic = tables[i]; !known && intrinsic->name; intrinsic++) {
            if (!is_named(callee, intrinsic->name))
                continue;
            known = NEW_ARRAY(facts->arena, struct known_intrinsic, 1);
            *known = (struct known_intrinsic){intrinsic, tables[i] != other_intrinsics};
            pointer_map_add(facts->arena, &facts->intrinsics, callee, known);
        }
    }
    if (!known)
        give_up(lowering, "an unknown intrinsic");
    return known;
}

static struct value *lower_each_lane(struct lowering *lowering, const struct intrinsic_call *call) {
    struct intrinsic_call in_lane = *call;
    node_id lanes[PART_LIMIT];
    in_lane.type = call->type->lane;
    for (unsigned lane = 0; lane < call->type->lane_count; lane++) {
        for (unsigned i = 0; i < call->count; i++)
            in_lane.in[i] = lane_of(lowering, call->in[i], lane);
        lanes[lane] = call->intrinsic->lower(lowering, &in_lane)->parts[0];
    }
    return vector_of(lowering, call->type, lanes);
}

struct value *lower_intrinsic(struct lowering *lowering, LLVMValueRef instruction, LLVMValueRef callee) {
    const struct known_intrinsic *known = find_intrinsic(lowering, callee);
    struct intrinsic_call call = {known->intrinsic, instruction, .type = type_of(lowering, instruction)};
    if (known->intrinsic->lower != lower_hint) {
        if (LLVMGetNumOperandBundles(instruction))
            give_up(lowering, "an operand bundle");
        read_attributes(&lowering->facts->attributes, instruction, LLVMAttributeFunctionIndex);
    }
    if (!known->is_lanewise)
        return known->intrinsic->lower(lowering, &call);
    for (unsigned count = LLVMGetNumArgOperands(instruction); call.count < count; call.count++)
        call.in[call.count] = operand_of(lowering, instruction, call.count);
    return (call.type->lane ? lower_each_lane : known->intrinsic->lower)(lowering, &call);
}
