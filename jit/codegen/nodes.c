#include "jit/codegen/nodes.h"

/* As in the small code model, a symbol plus less than this is taken to be in reach if the symbol is. */
enum { FOLDED_OFFSET_LIMIT = 1 << 24, LOCALS_LIMIT = 1 << 30 };

node_id add_node(struct graph *graph, struct node node) {
    if (graph->nodes.count == graph->nodes.capacity)
        graph->nodes.items = arena_grow(graph->arena, graph->nodes.items, sizeof node, &graph->nodes.capacity);
    struct node *added = &graph->nodes.items[graph->nodes.count];
    *added = node;
    added->clean_bits = node.clean_bits ? node.clean_bits : 64;
    added->preferred_register = node.kind == NODE_PARAMETER ? node.reg : NO_REGISTER;
    added->home = NO_HOME;
    return graph->nodes.count++;
}

/* Folding a node from another block would keep its inputs alive in its place, and may move its work into a loop. */
static bool is_nearby(const struct graph *graph, node_id id, enum node_kind kind) {
    return id > graph->block_start && node_at(graph, id)->kind == kind;
}

static uint8_t clean_bits_of(const struct graph *graph, node_id id) {
    return node_at(graph, id)->clean_bits;
}

/* ---- Constants ---- */

node_id add_constant(struct graph *graph, uint64_t value) {
    return add_node(graph, (struct node){NODE_CONSTANT, .clean_bits = (uint8_t)(64 - __builtin_clzll(value | 1)),
                                         .constant = (int64_t)value});
}

node_id add_xmm_constant(struct graph *graph, uint64_t lower_half, uint64_t upper_half) {
    return add_node(graph,
                    (struct node){NODE_CONSTANT, BANK_XMM, .constant = (int64_t)lower_half, .upper_half = upper_half});
}

node_id add_place(struct graph *graph, enum area area, uint32_t index, int64_t offset) {
    return add_node(graph, (struct node){NODE_PLACE, .constant = offset, .target = {area, index}});
}

node_id add_local(struct graph *graph, uint64_t size, uint32_t alignment) {
    uint32_t slack = alignment > STACK_ALIGNMENT ? alignment - STACK_ALIGNMENT : 0;
    if (size >= LOCALS_LIMIT || size + alignment + graph->locals_size >= LOCALS_LIMIT)
        decline(graph->arena, "a huge frame");
    graph->locals_size = (uint32_t)align_up(graph->locals_size + (size ? size : 1) + slack, alignment - slack);
    node_id place = add_place(graph, AREA_LOCALS, 0, (int64_t)slack - graph->locals_size);
    return slack ? add_operation_with(graph, X86_AND, place, -(uint64_t)alignment) : place;
}

node_id add_move_to_bank(struct graph *graph, enum bank bank, node_id value) {
    const struct node *node = node_at(graph, value);
    if (node->bank == bank)
        return value;
    if (node->kind != NODE_CONSTANT)
        return add_node(graph, (struct node){NODE_COPY, bank, .in = {value}});
    uint64_t bits = (uint64_t)node->constant;
    return bank == BANK_XMM ? add_xmm_constant(graph, bits, 0) : add_constant(graph, bits);
}

/* ---- Arithmetic ---- */

static bool is_shift(x86_opcode opcode) {
    return opcode & X86_HAS_DIGIT;
}

static uint64_t extended(uint64_t value, unsigned bits, bool is_signed) {
    return is_signed && value >> (bits - 1) & 1 ? value | ~low_bits(bits) : value & low_bits(bits);
}

/* False for the operations that are too rare on constants to matter. */
static bool evaluate(x86_opcode opcode, uint64_t left, uint64_t right, uint64_t *out) {
    *out = opcode == X86_ADD    ? left + right
           : opcode == X86_SUB  ? left - right
           : opcode == X86_AND  ? left & right
           : opcode == X86_OR   ? left | right
           : opcode == X86_XOR  ? left ^ right
           : opcode == X86_IMUL ? left * right
           : opcode == X86_SHL  ? left << right
                                : left >> (right & 63);
    return !is_shift(opcode) || opcode == X86_SHL || opcode == X86_SHR;
}

/* Returns 0 if nothing simpler than the operation has its value. */
static node_id simplify(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, uint64_t right) {
    uint64_t mask = low_bits(8 * size), constant, result;
    right &= is_shift(opcode) ? 8 * size - 1 : mask;
    if (is_integer_constant(graph, left, &constant) && evaluate(opcode, constant & mask, right, &result))
        return add_constant(graph, result & mask);
    if (!right)
        return opcode == X86_AND || opcode == X86_IMUL ? add_constant(graph, 0) : left;
    if (opcode == X86_IMUL && is_power_of_two(right))
        return add_operation(graph, X86_SHL, size, left, add_constant(graph, (unsigned)__builtin_ctzll(right)));
    if (opcode == X86_AND && !(low_bits(clean_bits_of(graph, left)) & ~right))
        return left;
    if (opcode == X86_XOR && right == 1 && is_nearby(graph, left, NODE_TEST)) {
        struct node negated = *node_at(graph, left);
        negated.condition ^= 1;
        return add_node(graph, negated);
    }
    return 0;
}

node_id add_operation(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right) {
    uint64_t constant;
    if (opcode & X86_COMMUTES && is_integer_constant(graph, left, &constant)) {
        node_id other = right;
        right = left;
        left = other;
    }
    node_id simpler = is_integer_constant(graph, right, &constant) ? simplify(graph, opcode, size, left, constant) : 0;
    if (simpler)
        return simpler;
    unsigned a = clean_bits_of(graph, left), b = clean_bits_of(graph, right), clean_bits = 64;
    if (opcode == X86_AND)
        clean_bits = a < b ? a : b;
    else if (opcode == X86_OR || opcode == X86_XOR)
        clean_bits = a > b ? a : b;
    else if (opcode == X86_SHR)
        clean_bits = a;
    return add_node(graph, (struct node){is_shift(opcode) ? NODE_SHIFT : NODE_BINARY, BANK_GENERAL, (uint8_t)size,
                                         (uint8_t)(clean_bits < 8 * size ? clean_bits : 8 * size), .in = {left, right},
                                         .opcode = opcode});
}

node_id add_operation_with(struct graph *graph, x86_opcode opcode, node_id left, uint64_t right) {
    return add_operation(graph, opcode, 8, left, add_constant(graph, right));
}

node_id add_rax_rdx(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right,
                    enum x86_register result) {
    return add_node(graph, (struct node){NODE_RAX_RDX, BANK_GENERAL, (uint8_t)size, (uint8_t)(8 * size), .reg = result,
                                         .in = {left, right}, .opcode = opcode});
}

node_id add_unary(struct graph *graph, x86_opcode opcode, enum bank bank, unsigned size, node_id value) {
    return add_node(graph, (struct node){NODE_UNARY, bank, (uint8_t)size, .in = {value}, .opcode = opcode});
}

node_id add_extension(struct graph *graph, node_id value, unsigned bits, bool is_signed) {
    uint64_t constant;
    if (bits == 64 || clean_bits_of(graph, value) <= bits - is_signed)
        return value;
    if (is_integer_constant(graph, value, &constant))
        return add_constant(graph, extended(constant, bits, is_signed));
    if (is_signed && (bits == 8 || bits == 16 || bits == 32))
        return add_unary(graph,
                         bits == 8    ? X86_MOVSX8
                         : bits == 16 ? X86_MOVSX16
                                      : X86_MOVSX32,
                         BANK_GENERAL, 8, value);
    node_id result;
    if (bits == 8 || bits == 16 || bits == 32)
        result = add_unary(graph, bits == 8 ? X86_MOVZX8 : bits == 16 ? X86_MOVZX16 : X86_MOV, BANK_GENERAL, 4, value);
    else if (!is_signed && bits < 32)
        result = add_operation(graph, X86_AND, 4, value, add_constant(graph, low_bits(bits)));
    else
        result = add_operation_with(graph, is_signed ? X86_SAR : X86_SHR,
                                    add_operation_with(graph, X86_SHL, value, 64 - bits), 64 - bits);
    if (!is_signed)
        node_at(graph, result)->clean_bits = (uint8_t)bits;
    return result;
}

node_id add_xmm_operation(struct graph *graph, x86_opcode opcode, node_id left, node_id right) {
    return add_node(graph, (struct node){NODE_BINARY, BANK_XMM, 4, .in = {left, right}, .opcode = opcode});
}

/* ---- Tests ---- */

node_id add_test(struct graph *graph, x86_opcode opcode, unsigned size, node_id left, node_id right,
                 enum x86_condition condition) {
    uint64_t a, b;
    if (opcode == X86_TEST && is_integer_constant(graph, left, &a) && is_integer_constant(graph, right, &b))
        return add_constant(graph, !(a & b & low_bits(8 * size)) == (condition == IF_EQUAL));
    return add_node(graph, (struct node){NODE_TEST, BANK_GENERAL, (uint8_t)size, 1, condition, .in = {left, right},
                                         .opcode = opcode});
}

node_id add_comparison(struct graph *graph, unsigned size, node_id left, enum x86_condition condition, node_id right) {
    uint64_t constant;
    if ((condition == IF_EQUAL || condition == IF_NOT_EQUAL) && is_integer_constant(graph, right, &constant) &&
        !constant) {
        const struct node *node = node_at(graph, left);
        if (node->kind == NODE_TEST)
            return add_operation_with(graph, X86_XOR, left, condition == IF_EQUAL);
        if (is_nearby(graph, left, NODE_BINARY) && node->opcode == X86_AND)
            return add_test(graph, X86_TEST, size < node->size ? size : node->size, node->in[0], node->in[1],
                            condition);
    }
    return add_test(graph, X86_CMP, size, left, right, condition);
}

struct node node_testing(struct graph *graph, enum node_kind kind, node_id truth) {
    if (!is_nearby(graph, truth, NODE_TEST))
        return (struct node){kind, .size = 1, .condition = IF_NOT_EQUAL, .in = {truth, add_constant(graph, 1)},
                             .opcode = X86_TEST};
    struct node node = *node_at(graph, truth);
    node.kind = kind;
    return node;
}

node_id add_select(struct graph *graph, node_id truth, node_id if_true, node_id if_false) {
    uint64_t constant;
    if (is_integer_constant(graph, truth, &constant))
        return constant & 1 ? if_true : if_false;
    struct node node = node_testing(graph, NODE_SELECT, truth);
    uint8_t a = clean_bits_of(graph, if_true), b = clean_bits_of(graph, if_false);
    node.bank = node_at(graph, if_true)->bank;
    node.clean_bits = a > b ? a : b;
    node.in[2] = if_true;
    node.in[3] = if_false;
    return add_node(graph, node);
}

/* ---- Addresses ---- */

static bool can_fold_offsets(int64_t one, int64_t other) {
    return other > -FOLDED_OFFSET_LIMIT && other < FOLDED_OFFSET_LIMIT && one + other > -FOLDED_OFFSET_LIMIT &&
           one + other < FOLDED_OFFSET_LIMIT;
}

struct node node_accessing(struct graph *graph, enum node_kind kind, node_id address, int64_t offset) {
    const struct node *node = node_at(graph, address);
    if (node->kind == NODE_ADDRESS && (!node->in[1] || address > graph->block_start) &&
        can_fold_offsets(node->constant, offset))
        return (struct node){kind, .scale = node->scale, .in = {node->in[0], node->in[1]},
                             .constant = node->constant + offset};
    if (can_fold_offsets(0, offset))
        return (struct node){kind, .in = {address}, .constant = offset};
    return (struct node){kind, .in = {add_operation_with(graph, X86_ADD, address, (uint64_t)offset)}};
}

node_id add_offset(struct graph *graph, node_id address, int64_t offset) {
    const struct node *node = node_at(graph, address);
    if (!offset)
        return address;
    if (node->kind == NODE_PLACE && can_fold_offsets(node->constant, offset))
        return add_place(graph, node->target.area, node->target.index, node->constant + offset);
    return add_node(graph, node_accessing(graph, NODE_ADDRESS, address, offset));
}

node_id add_index(struct graph *graph, node_id address, node_id index, uint64_t stride) {
    unsigned scale = (unsigned)__builtin_ctzll(stride | 8);
    index = add_operation_with(graph, X86_IMUL, index, stride >> scale);
    struct node node = node_accessing(graph, NODE_ADDRESS, address, 0);
    if (node.in[1])
        node = (struct node){NODE_ADDRESS, .in = {address}};
    node.in[1] = index;
    node.scale = (uint8_t)scale;
    return add_node(graph, node);
}

node_id add_load(struct graph *graph, enum bank bank, unsigned size, node_id address, int64_t offset) {
    struct node node = node_accessing(graph, NODE_LOAD, address, offset);
    node.bank = bank;
    node.size = (uint8_t)size;
    node.clean_bits = bank == BANK_GENERAL ? (uint8_t)(8 * size) : 0;
    return add_node(graph, node);
}

void add_store(struct graph *graph, unsigned size, node_id address, int64_t offset, node_id value) {
    struct node node = node_accessing(graph, NODE_STORE, address, offset);
    node.size = (uint8_t)size;
    node.in[2] = value;
    add_node(graph, node);
}
