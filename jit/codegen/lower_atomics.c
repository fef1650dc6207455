/* Atomic operations. Nodes are never reordered and x86 orders all but a store before a load, so few need a barrier. */
#include "jit/codegen/lowering.h"

void check_atomic(struct lowering *lowering, LLVMValueRef instruction, const struct type *type) {
    if (type->kind > TYPE_DOUBLE || type->bits < 8 || type->bits > 64 || !is_power_of_two(type->bits) ||
        LLVMGetAlignment(instruction) < type->bits / 8)
        give_up(lowering, "an atomic operation on an unusual type");
}

static node_id add_atomic(struct lowering *lowering, struct node node, node_id address, const struct value *value) {
    struct graph *graph = lowering->graph;
    node.size = (uint8_t)(value->type->bits / 8);
    node.in[0] = address;
    node.in[1] = add_move_to_bank(graph, BANK_GENERAL, value->parts[0]);
    if (node.kind == NODE_ATOMIC_UPDATE) /* its loop has no scratch register left for a constant */
        node.in[1] = add_node(graph, (struct node){NODE_COPY, .in = {node.in[1]}});
    return add_move_to_bank(graph, bank_of_part(value->type->parts[0]), add_node(graph, node));
}

void exchange(struct lowering *lowering, node_id address, const struct value *value) {
    add_atomic(lowering, (struct node){NODE_EXCHANGE, .opcode = X86_XCHG}, address, value);
}

static struct value *lower_update(struct lowering *lowering, LLVMValueRef instruction, node_id address,
                                  const struct value *value) {
    static const struct node forms[] = {
        [LLVMAtomicRMWBinOpXchg] = {NODE_EXCHANGE, .opcode = X86_XCHG},
        [LLVMAtomicRMWBinOpAdd] = {NODE_EXCHANGE, .opcode = X86_XADD},
        [LLVMAtomicRMWBinOpSub] = {NODE_EXCHANGE, .opcode = X86_XADD},
        [LLVMAtomicRMWBinOpAnd] = {NODE_ATOMIC_UPDATE, .opcode = X86_AND},
        [LLVMAtomicRMWBinOpNand] = {NODE_ATOMIC_UPDATE, .opcode = X86_NOT},
        [LLVMAtomicRMWBinOpOr] = {NODE_ATOMIC_UPDATE, .opcode = X86_OR},
        [LLVMAtomicRMWBinOpXor] = {NODE_ATOMIC_UPDATE, .opcode = X86_XOR},
        [LLVMAtomicRMWBinOpMax] = {NODE_ATOMIC_UPDATE, .condition = IF_LESS, .opcode = X86_CMOV},
        [LLVMAtomicRMWBinOpMin] = {NODE_ATOMIC_UPDATE, .condition = IF_GREATER, .opcode = X86_CMOV},
        [LLVMAtomicRMWBinOpUMax] = {NODE_ATOMIC_UPDATE, .condition = IF_BELOW, .opcode = X86_CMOV},
        [LLVMAtomicRMWBinOpUMin] = {NODE_ATOMIC_UPDATE, .condition = IF_ABOVE, .opcode = X86_CMOV},
    };
    LLVMAtomicRMWBinOp operation = LLVMGetAtomicRMWBinOp(instruction);
    if (operation >= COUNT_OF(forms))
        give_up(lowering, "an unknown atomic operation");
    if (operation == LLVMAtomicRMWBinOpSub)
        value = integer_operation(lowering, LLVMSub, zero_of(lowering, value->type), value);
    return scalar(lowering, value->type, add_atomic(lowering, forms[operation], address, value));
}

static struct value *lower_compare_exchange(struct lowering *lowering, LLVMValueRef instruction, node_id address,
                                            const struct value *expected) {
    struct node node = {NODE_COMPARE_EXCHANGE, .in[2] = operand_of(lowering, instruction, 2)->parts[0]};
    struct value *pair = new_value(lowering, type_of(lowering, instruction));
    pair->parts[0] = add_atomic(lowering, node, address, expected);
    pair->parts[1] = compare_integers(lowering, scalar(lowering, expected->type, pair->parts[0]), LLVMIntEQ, expected);
    return pair;
}

struct value *lower_atomic(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode) {
    if (opcode == LLVMFence) {
        if (LLVMGetOrdering(instruction) == LLVMAtomicOrderingSequentiallyConsistent &&
            !LLVMIsAtomicSingleThread(instruction))
            add_node(lowering->graph, (struct node){NODE_INSTRUCTION, .opcode = X86_MFENCE});
        return NULL;
    }
    node_id address = operand_of(lowering, instruction, 0)->parts[0];
    const struct value *value = operand_of(lowering, instruction, 1);
    check_atomic(lowering, instruction, value->type);
    return (opcode == LLVMAtomicRMW ? lower_update : lower_compare_exchange)(lowering, instruction, address, value);
}
