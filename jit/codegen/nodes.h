/*
 * Appends nodes to a graph. Each function returns a node with the value that was asked for, which may be an earlier one
 * or a constant: this is where addresses and tests are folded into their users. A `size` is in bytes.
 */
#ifndef THAW_JIT_CODEGEN_NODES_H
#define THAW_JIT_CODEGEN_NODES_H

#include "jit/codegen/graph.h"

/* Takes what the kind needs. A `clean_bits` of 0 stands for nothing known. */
node_id add_node(struct graph *graph, struct node node);

node_id add_constant(struct graph *graph, uint64_t value);
node_id add_xmm_constant(struct graph *graph, uint64_t lower_half, uint64_t upper_half);
node_id add_place(struct graph *graph, enum area area, uint32_t index, int64_t offset);
/* Returns the address of new bytes in the frame. */
node_id add_local(struct graph *graph, uint64_t size, uint32_t alignment);
/* The low 64 bits of a value in either bank. */
node_id add_move_to_bank(struct graph *graph, enum bank bank, node_id value);

/* ADD, SUB, AND, OR, XOR, IMUL or a shift, on 4 or 8 bytes. */
node_id add_operation(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right);
/* The same, on 8 bytes and a constant. */
node_id add_operation_with(struct graph *graph, x86_opcode opcode, node_id left, uint64_t right);
node_id add_rax_rdx(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right,
                    enum x86_register result);
/* From the low `bits` to all 64. */
node_id add_extension(struct graph *graph, node_id value, unsigned bits, bool is_signed);
node_id add_unary(struct graph *graph, x86_opcode opcode, enum bank bank, unsigned size, node_id value);
node_id add_xmm_operation(struct graph *graph, x86_opcode opcode, node_id left, node_id right);

node_id add_test(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right,
                 enum x86_condition condition);
node_id add_comparison(struct graph *graph, unsigned size, node_id left, enum x86_condition condition, node_id right);
/* Returns a node of the kind whose test is whether the lowest bit of `truth` is set. */
struct node node_testing(struct graph *graph, enum node_kind kind, node_id truth);
node_id add_select(struct graph *graph, node_id truth, node_id if_true, node_id if_false);

node_id add_offset(struct graph *graph, node_id address, int64_t offset);
node_id add_index(struct graph *graph, node_id address, node_id index, uint64_t stride);
/* Returns a node of the kind whose address is `address` plus `offset`. */
struct node node_accessing(struct graph *graph, enum node_kind kind, node_id address, int64_t offset);
node_id add_load(struct graph *graph, enum bank bank, unsigned size, node_id address, int64_t offset);
void add_store(struct graph *graph, unsigned size, node_id address, int64_t offset, node_id value);

static inline bool is_integer_constant(const struct graph *graph, node_id id, uint64_t *out) {
    *out = (uint64_t)node_at(graph, id)->constant;
    return node_at(graph, id)->kind == NODE_CONSTANT && node_at(graph, id)->bank == BANK_GENERAL;
}

static inline uint64_t low_bits(unsigned count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static inline bool is_power_of_two(uint64_t value) {
    return value && !(value & (value - 1));
}

#endif
