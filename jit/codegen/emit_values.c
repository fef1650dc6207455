/*
 * The instructions for nodes that compute, load and store. A node's home may be that of any of its inputs, so each case
 * reads them all before it writes its result.
 */
#include "jit/codegen/emitter.h"

static home_id home_of(const struct emitter *emitter, node_id id) {
    return node_at(emitter->graph, id)->home;
}

/* The first and second scratch register of a value's bank. */
static unsigned scratch_for(const struct emitter *emitter, node_id id, unsigned which) {
    return (node_at(emitter->graph, id)->bank == BANK_XMM ? XMM0 : RAX) + which;
}

/* The register in which to form a node's value. */
static unsigned work_register(const struct node *node) {
    return node->home < REGISTER_COUNT ? node->home : node->bank == BANK_XMM ? XMM0 : RAX;
}

static void deliver(struct emitter *emitter, const struct node *node, unsigned reg) {
    if (node->home != NO_HOME)
        move_between_homes(emitter, node->home, reg, node->bank);
}

/* ---- Memory ---- */

static unsigned emit_load(struct emitter *emitter, const struct node *node) {
    x86_opcode opcode = node->size == 1 ? X86_MOVZX8 : node->size == 2 ? X86_MOVZX16 : X86_MOV;
    if (node->bank == BANK_XMM)
        opcode = node->size == 16 ? X86_MOVUPS : X86_MOVD;
    x86_emit(emitter->as, opcode, node->size == 8 ? 8 : 4, work_register(node), address_operand(emitter, node));
    return work_register(node);
}

static void emit_store(struct emitter *emitter, const struct node *node) {
    struct x86_operand address = address_operand(emitter, node);
    int32_t immediate;
    if (is_immediate(emitter, node->in[2], node->size, &immediate)) {
        x86_emit_constant(emitter->as, X86_MOV, node->size, address, immediate);
        return;
    }
    unsigned reg = in_register(emitter, node->in[2], scratch_for(emitter, node->in[2], 0));
    if (node->size == 16)
        x86_emit(emitter->as, X86_MOVUPS_STORE, 4, reg, address);
    else
        x86_emit(emitter->as, is_xmm(reg) ? X86_MOVD_STORE : X86_MOV_STORE, node->size, reg, address);
}

static void emit_update_loop(struct emitter *emitter, const struct node *node, struct x86_operand address) {
    struct assembler *as = emitter->as;
    struct x86_operand operand = home_operand(emitter, home_of(emitter, node->in[1]));
    uint32_t again = x86_new_label(as);
    x86_emit(as, X86_MOV, node->size, RAX, address);
    x86_bind(as, again);
    move_between_homes(emitter, RCX, RAX, BANK_GENERAL);
    if (node->opcode == X86_CMOV) {
        x86_emit(as, X86_CMP, node->size, RCX, operand);
        x86_emit(as, X86_CMOV + node->condition, 8, RCX, operand);
    } else {
        x86_emit(as, node->opcode == X86_NOT ? X86_AND : node->opcode, 8, RCX, operand);
    }
    if (node->opcode == X86_NOT)
        x86_emit(as, X86_NOT, 8, 0, x86_register(RCX));
    x86_emit(as, X86_CMPXCHG, node->size, RCX, address);
    x86_jump(as, IF_NOT_EQUAL, again);
}

static unsigned emit_atomic(struct emitter *emitter, const struct node *node) {
    struct x86_operand address = x86_memory(in_register(emitter, node->in[0], RDX), 0);
    if (node->kind == NODE_ATOMIC_UPDATE) {
        emit_update_loop(emitter, node, address);
        return RAX;
    }
    move_to_home(emitter, RAX, node->in[1]);
    if (node->kind == NODE_EXCHANGE)
        x86_emit(emitter->as, node->opcode, node->size, RAX, address);
    else
        x86_emit(emitter->as, X86_CMPXCHG, node->size, in_register(emitter, node->in[2], RCX), address);
    return RAX;
}

/* ---- Arithmetic ---- */

static unsigned emit_unary(struct emitter *emitter, const struct node *node) {
    unsigned reg = work_register(node), scratch = scratch_for(emitter, node->in[0], 1);
    struct x86_operand operand = node->opcode & X86_NO_MEMORY ? x86_register(in_register(emitter, node->in[0], scratch))
                                                              : in_register_or_memory(emitter, node->in[0], scratch);
    if (is_xmm(reg) && !is_xmm(scratch)) /* a conversion would wait for the register's old value */
        x86_emit(emitter->as, X86_PXOR, 4, reg, x86_register(reg));
    x86_emit_with_byte(emitter->as, node->opcode, node->size, reg, operand, (uint8_t)node->constant);
    return reg;
}

static unsigned emit_binary_with_constant(struct emitter *emitter, const struct node *node, int32_t constant) {
    unsigned reg = work_register(node);
    home_id left = home_of(emitter, node->in[0]);
    if (node->opcode == X86_IMUL) {
        x86_multiply_by_constant(emitter->as, node->size, reg, in_register_or_memory(emitter, node->in[0], RCX),
                                 constant);
    } else if (node->opcode == X86_ADD && left < REGISTER_COUNT && left != reg) {
        x86_emit(emitter->as, X86_LEA, node->size, reg, x86_memory(left, constant));
    } else {
        move_to_home(emitter, reg, node->in[0]);
        x86_emit_constant(emitter->as, node->opcode, node->size, x86_register(reg), constant);
    }
    return reg;
}

static unsigned emit_binary(struct emitter *emitter, const struct node *node) {
    node_id left = node->in[0], right = node->in[1];
    unsigned reg = work_register(node);
    int32_t constant;
    if (is_immediate(emitter, right, node->size, &constant))
        return emit_binary_with_constant(emitter, node, constant);
    if (home_of(emitter, right) == reg && node->opcode & X86_COMMUTES) {
        right = left;
        left = node->in[1];
    } else if (home_of(emitter, right) == reg) {
        reg = scratch_for(emitter, left, 0);
    }
    move_to_home(emitter, reg, left);
    x86_emit_with_byte(emitter->as, node->opcode, node->size, reg, in_register_or_memory(emitter, right, RCX),
                       (uint8_t)node->constant);
    return reg;
}

static unsigned emit_shift(struct emitter *emitter, const struct node *node) {
    unsigned reg = work_register(node);
    int32_t count;
    if (is_immediate(emitter, node->in[1], 1, &count))
        return emit_binary_with_constant(emitter, node, count);
    move_to_home(emitter, RCX, node->in[1]);
    move_to_home(emitter, reg, node->in[0]);
    x86_emit(emitter->as, node->opcode, node->size, 0, x86_register(reg));
    return reg;
}

static unsigned emit_rax_rdx(struct emitter *emitter, const struct node *node) {
    move_to_home(emitter, RAX, node->in[0]);
    if (node->opcode == X86_IDIV)
        x86_emit(emitter->as, X86_CDQ, node->size, 0, x86_register(0));
    else if (node->opcode == X86_DIV)
        x86_emit(emitter->as, X86_XOR, 4, RDX, x86_register(RDX));
    x86_emit(emitter->as, node->opcode, node->size, 0, in_register_or_memory(emitter, node->in[1], RCX));
    return node->reg;
}

static unsigned emit_fused(struct emitter *emitter, const struct node *node) {
    move_to_home(emitter, XMM0, node->in[2]);
    unsigned factor = in_register(emitter, node->in[0], XMM1);
    x86_fused_multiply_add(emitter->as, node->size, XMM0, factor, in_register_or_memory(emitter, node->in[1], XMM1));
    return XMM0;
}

/* ---- Tests ---- */

void emit_test(struct emitter *emitter, const struct node *node) {
    struct assembler *as = emitter->as;
    node_id left = node->in[0], right = node->in[1];
    bool only_reads = node->opcode != X86_ADD && node->opcode != X86_IMUL && node->opcode != X86_MUL;
    int32_t constant;
    if (!only_reads) {
        move_to_home(emitter, RAX, left);
        x86_emit(as, node->opcode, node->size, RAX, in_register_or_memory(emitter, right, RCX));
    } else if (is_immediate(emitter, right, node->size, &constant)) {
        struct x86_operand operand = in_register_or_memory(emitter, left, RAX);
        if (node->opcode == X86_CMP && !constant && !operand.is_memory)
            x86_emit(as, X86_TEST, node->size, operand.base, operand);
        else
            x86_emit_constant(as, node->opcode, node->size, operand, constant);
    } else {
        unsigned reg = in_register(emitter, left, scratch_for(emitter, left, 0));
        x86_emit(as, node->opcode, node->size, reg, in_register_or_memory(emitter, right, RCX));
    }
}

static unsigned emit_truth(struct emitter *emitter, const struct node *node) {
    emit_test(emitter, node);
    x86_emit(emitter->as, X86_SET + node->condition, 4, 0, x86_register(RAX));
    x86_emit(emitter->as, X86_MOVZX8, 4, work_register(node), x86_register(RAX));
    return work_register(node);
}

static unsigned emit_select(struct emitter *emitter, const struct node *node) {
    unsigned reg = work_register(node);
    bool is_swapped = home_of(emitter, node->in[2]) == reg;
    node_id taken = node->in[is_swapped ? 3 : 2], otherwise = node->in[is_swapped ? 2 : 3];
    unsigned condition = node->condition ^ is_swapped;
    emit_test(emitter, node);
    move_to_home(emitter, reg, otherwise);
    if (node->bank == BANK_GENERAL) {
        x86_emit(emitter->as, X86_CMOV + condition, 8, reg, in_register_or_memory(emitter, taken, RCX));
    } else {
        uint32_t skip = x86_begin_skip(emitter->as, condition ^ 1);
        move_to_home(emitter, reg, taken);
        x86_end_skip(emitter->as, skip);
    }
    return reg;
}

/* Returns the register that holds the value. */
static unsigned compute(struct emitter *emitter, const struct node *node) {
    unsigned reg = work_register(node);
    switch (node->kind) {
    case NODE_RESULT:
        return node->reg;
    case NODE_COPY:
        move_to_home(emitter, reg, node->in[0]);
        return reg;
    case NODE_ADDRESS:
        x86_emit(emitter->as, X86_LEA, 8, reg, address_operand(emitter, node));
        return reg;
    case NODE_LOAD:
    case NODE_VOLATILE_LOAD:
        return emit_load(emitter, node);
    case NODE_UNARY:
        return emit_unary(emitter, node);
    case NODE_BINARY:
        return emit_binary(emitter, node);
    case NODE_SHIFT:
        return emit_shift(emitter, node);
    case NODE_RAX_RDX:
        return emit_rax_rdx(emitter, node);
    case NODE_SWAP_BYTES:
        move_to_home(emitter, reg, node->in[0]);
        x86_swap_bytes(emitter->as, node->size, reg);
        return reg;
    case NODE_FUSED:
        return emit_fused(emitter, node);
    case NODE_TEST:
        return emit_truth(emitter, node);
    case NODE_SELECT:
        return emit_select(emitter, node);
    case NODE_ALLOCATE:
        move_to_home(emitter, RAX, node->in[0]);
        x86_emit(emitter->as, X86_LEA, 8, reg, emit_allocation(emitter));
        return reg;
    default:
        return emit_atomic(emitter, node);
    }
}

void emit_value(struct emitter *emitter, const struct node *node) {
    switch (node->kind) {
    case NODE_GET:
        move_to_home(emitter, node->home, node->in[0]);
        break;
    case NODE_SET:
        move_to_home(emitter, home_of(emitter, node->in[0]), node->in[1]);
        break;
    case NODE_SET_STACK:
        move_to_home(emitter, RSP, node->in[0]);
        break;
    case NODE_STORE:
        emit_store(emitter, node);
        break;
    case NODE_INSTRUCTION:
        x86_emit(emitter->as, node->opcode, 4, 0,
                 node->in[0] ? address_operand(emitter, node) : x86_register(node->reg));
        break;
    default:
        deliver(emitter, node, compute(emitter, node));
    }
}
