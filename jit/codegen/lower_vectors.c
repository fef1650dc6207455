/* Takes vectors apart and puts them together, which is all that any operation on them needs, and reinterprets bits. */
#include "jit/codegen/lowering.h"

#include <string.h>

/* 0 for bytes, up to 3 for 64 bits. */
static unsigned size_class(unsigned bits) {
    return (unsigned)__builtin_ctz(bits / 8);
}

/* Returns a value whose low bits are those of `value` from the 32-bit word `first` on. */
static node_id from_word(struct graph *graph, node_id value, unsigned first) {
    struct node node = *node_at(graph, value);
    if (node.kind == NODE_CONSTANT)
        return add_xmm_constant(graph, (first < 2 ? (uint64_t)node.constant : node.upper_half) >> first % 2 * 32, 0);
    if (!first)
        return value;
    return add_node(graph, (struct node){NODE_UNARY, BANK_XMM, 4, .in = {value},
                                         .constant = first | (first + 1) % 4 << 2, .opcode = X86_PSHUFD});
}

static node_id half_of(struct graph *graph, node_id value, unsigned half) {
    return add_move_to_bank(graph, BANK_GENERAL, from_word(graph, value, 2 * half));
}

struct value *lane_of(struct lowering *lowering, const struct value *vector, unsigned index) {
    struct graph *graph = lowering->graph;
    const struct type *lane = vector->type->lane;
    if (!lane)
        return (struct value *)vector;
    if (vector->type->kind == TYPE_SPLIT)
        return scalar(lowering, lane, vector->parts[index]);
    unsigned bit = index * lane->bits;
    if (lane->kind != TYPE_INTEGER)
        return scalar(lowering, lane, from_word(graph, vector->parts[0], bit / 32));
    return scalar(lowering, lane,
                  add_operation_with(graph, X86_SHR, half_of(graph, vector->parts[0], bit / 64), bit % 64));
}

/* Joins the low `bits` of two XMM values. */
static node_id interleave(struct graph *graph, unsigned bits, node_id low, node_id high) {
    static const x86_opcode opcodes[] = {X86_PUNPCKLBW, X86_PUNPCKLWD, X86_PUNPCKLDQ, X86_PUNPCKLQDQ};
    if (node_at(graph, low)->kind != NODE_CONSTANT || node_at(graph, high)->kind != NODE_CONSTANT)
        return add_xmm_operation(graph, opcodes[size_class(bits)], low, high);
    uint64_t a = (uint64_t)node_at(graph, low)->constant, b = (uint64_t)node_at(graph, high)->constant;
    return bits == 64 ? add_xmm_constant(graph, a, b) : add_xmm_constant(graph, (a & low_bits(bits)) | b << bits, 0);
}

/* `count` is a power of two. Equal halves are made once, so a splat takes an instruction for each doubling. */
static node_id pack(struct graph *graph, unsigned lane_bits, const node_id *lanes, unsigned count) {
    if (count == 1)
        return add_move_to_bank(graph, BANK_XMM, *lanes);
    unsigned half = count / 2;
    node_id low = pack(graph, lane_bits, lanes, half);
    bool repeats = !memcmp(lanes, lanes + half, half * sizeof *lanes);
    return interleave(graph, half * lane_bits, low, repeats ? low : pack(graph, lane_bits, lanes + half, half));
}

struct value *vector_of(struct lowering *lowering, const struct type *type, const node_id *lanes) {
    if (type->kind == TYPE_PACKED)
        return scalar(lowering, type, pack(lowering->graph, type->lane->bits, lanes, type->lane_count));
    struct value *vector = new_value(lowering, type);
    memcpy(vector->parts, lanes, type->lane_count * sizeof *lanes);
    return vector;
}

/* ---- Packed instructions ---- */

struct value *packed_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                               const struct value *right) {
    static const x86_opcode opcodes[][4] = {
        [LLVMAdd] = {X86_PADDB, X86_PADDW, X86_PADDD, X86_PADDQ},
        [LLVMSub] = {X86_PSUBB, X86_PSUBW, X86_PSUBD, X86_PSUBQ},
        [LLVMAnd] = {X86_PAND, X86_PAND, X86_PAND, X86_PAND},
        [LLVMOr] = {X86_POR, X86_POR, X86_POR, X86_POR},
        [LLVMXor] = {X86_PXOR, X86_PXOR, X86_PXOR, X86_PXOR},
    };
    const struct type *type = left->type;
    /* Garbage in the unused lanes of a short vector could raise a floating-point exception. */
    if (opcode == LLVMFAdd || opcode == LLVMFSub || opcode == LLVMFMul || opcode == LLVMFDiv)
        return type->bits == 128 ? float_operation(lowering, opcode, left, right) : NULL;
    x86_opcode packed = opcode < COUNT_OF(opcodes) ? opcodes[opcode][size_class(type->lane->bits)] : 0;
    return packed ? scalar(lowering, type, add_xmm_operation(lowering->graph, packed, left->parts[0], right->parts[0]))
                  : NULL;
}

struct value *packed_comparison(struct lowering *lowering, const struct type *type, const struct value *left,
                                LLVMIntPredicate predicate, const struct value *right) {
    struct graph *graph = lowering->graph;
    unsigned bits = left->type->lane->bits;
    if (bits == 64 || (predicate >= LLVMIntUGT && predicate <= LLVMIntULE))
        return NULL;
    bool is_swapped = predicate == LLVMIntSLT || predicate == LLVMIntSGE;
    bool is_negated = predicate == LLVMIntNE || predicate == LLVMIntSLE || predicate == LLVMIntSGE;
    node_id lanes = add_xmm_operation(graph, (predicate <= LLVMIntNE ? X86_PCMPEQB : X86_PCMPGTB) + size_class(bits),
                                      (is_swapped ? right : left)->parts[0], (is_swapped ? left : right)->parts[0]);
    node_id mask = add_operation_with(graph, X86_XOR, add_unary(graph, X86_PMOVMSKB, BANK_GENERAL, 4, lanes),
                                      is_negated ? UINT16_MAX : 0);
    struct value *truths = new_value(lowering, type);
    for (uint32_t i = 0; i < type->lane_count; i++)
        truths->parts[i] = add_operation_with(graph, X86_SHR, mask, i * bits / 8);
    return truths;
}

/* ---- Bit casts, all of which go by way of an integer ---- */

/* Whether truth i is bit i of the first one, as after a comparison of bytes. Hash tables turn those into a mask. */
static bool is_mask(const struct graph *graph, const struct value *vector) {
    for (uint32_t i = 1; i < vector->type->lane_count; i++) {
        const struct node *node = node_at(graph, vector->parts[i]);
        uint64_t count;
        if (node->kind != NODE_SHIFT || node->opcode != X86_SHR || node->size != 8 || node->in[0] != vector->parts[0] ||
            !is_integer_constant(graph, node->in[1], &count) || count != i)
            return false;
    }
    return vector->type->lane->bits == 1;
}

static struct value *to_bits(struct lowering *lowering, const struct value *value) {
    if (value->type->kind == TYPE_INTEGER)
        return (struct value *)value;
    const struct type *type = integer_type(lowering, value->type->bits), *lane = value->type->lane;
    struct value *bits = zero_of(lowering, type);
    if (value->type->kind != TYPE_SPLIT) {
        for (uint32_t i = 0; i < type->part_count; i++)
            bits->parts[i] = half_of(lowering->graph, value->parts[0], i);
        return bits;
    }
    if (is_mask(lowering->graph, value))
        return scalar(lowering, type, value->parts[0]);
    for (uint32_t i = 0; i < value->type->lane_count; i++) {
        const struct value *piece = resize(lowering, to_bits(lowering, lane_of(lowering, value, i)), type, false);
        bits = integer_operation(lowering, LLVMOr, bits,
                                 integer_operation_with(lowering, LLVMShl, piece, (int64_t)i * lane->bits));
    }
    return bits;
}

static struct value *from_bits(struct lowering *lowering, const struct value *bits, const struct type *type) {
    if (type->kind == TYPE_INTEGER)
        return resize(lowering, bits, type, false);
    if (type->kind != TYPE_SPLIT)
        return scalar(lowering, type, pack(lowering->graph, 64, bits->parts, type->bits > 64 ? 2 : 1));
    struct value *vector = new_value(lowering, type);
    for (uint32_t i = 0; i < type->lane_count; i++) {
        const struct value *piece = integer_operation_with(lowering, LLVMLShr, bits, (int64_t)i * type->lane->bits);
        vector->parts[i] = from_bits(lowering, piece, type->lane)->parts[0];
    }
    return vector;
}

static bool fills_one_xmm(const struct type *type) {
    return type->kind != TYPE_INTEGER && type->kind != TYPE_SPLIT;
}

struct value *reinterpret(struct lowering *lowering, const struct value *value, const struct type *type) {
    if (fills_one_xmm(value->type) && fills_one_xmm(type))
        return scalar(lowering, type, value->parts[0]);
    return from_bits(lowering, to_bits(lowering, value), type);
}

/* ---- extractelement, insertelement and shufflevector ---- */

/* The truth of whether `index` is `lane`. */
static node_id picks_lane(struct lowering *lowering, const struct value *index, unsigned lane) {
    node_id word = as_word(lowering, index, false);
    uint64_t constant;
    if (is_integer_constant(lowering->graph, word, &constant))
        return add_constant(lowering->graph, constant == lane);
    return add_comparison(lowering->graph, 8, word, IF_EQUAL, add_constant(lowering->graph, lane));
}

static struct value *shuffle(struct lowering *lowering, LLVMValueRef instruction) {
    const struct value *first = operand_of(lowering, instruction, 0), *second = operand_of(lowering, instruction, 1);
    const struct type *type = type_of(lowering, instruction);
    node_id sources[2 * PART_LIMIT] = {0}, lanes[PART_LIMIT];
    unsigned count = first->type->lane_count;
    for (unsigned i = 0; i < type->lane_count; i++) {
        int mask = LLVMGetMaskValue(instruction, i);
        unsigned source = mask == LLVMGetUndefMaskElem() ? 0 : (unsigned)mask;
        if (!sources[source])
            sources[source] = lane_of(lowering, source < count ? first : second, source % count)->parts[0];
        lanes[i] = sources[source];
    }
    return vector_of(lowering, type, lanes);
}

struct value *lower_lane_access(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode) {
    if (opcode == LLVMShuffleVector)
        return shuffle(lowering, instruction);
    const struct value *vector = operand_of(lowering, instruction, 0), *second = operand_of(lowering, instruction, 1);
    if (opcode == LLVMExtractElement) {
        struct value *result = lane_of(lowering, vector, 0);
        for (unsigned i = 1; i < vector->type->lane_count; i++) {
            node_id is_picked = picks_lane(lowering, second, i);
            result = choose(lowering, is_picked, lane_of(lowering, vector, i), result);
        }
        return result;
    }
    const struct value *index = operand_of(lowering, instruction, 2);
    node_id lanes[PART_LIMIT];
    for (unsigned i = 0; i < vector->type->lane_count; i++) {
        node_id is_picked = picks_lane(lowering, index, i);
        lanes[i] = choose(lowering, is_picked, second, lane_of(lowering, vector, i))->parts[0];
    }
    return vector_of(lowering, vector->type, lanes);
}
