/* Intrinsics on integers of any width. */
#include "jit/codegen/intrinsics.h"

static node_id is_negative(struct lowering *lowering, const struct value *value) {
    return compare_integers(lowering, value, LLVMIntSLT, zero_of(lowering, value->type));
}

static struct value *lower_extreme(struct lowering *lowering, const struct intrinsic_call *call) {
    return choose(lowering, compare_integers(lowering, call->in[0], call->intrinsic->variant, call->in[1]), call->in[0],
                  call->in[1]);
}

static struct value *lower_absolute(struct lowering *lowering, const struct intrinsic_call *call) {
    const struct value *negated = integer_operation(lowering, LLVMSub, zero_of(lowering, call->type), call->in[0]);
    return choose(lowering, is_negative(lowering, call->in[0]), negated, call->in[0]);
}

static struct value *lower_three_way(struct lowering *lowering, const struct intrinsic_call *call) {
    LLVMIntPredicate greater = call->intrinsic->variant;
    const struct type *word = integer_type(lowering, 64);
    node_id above = compare_integers(lowering, call->in[0], greater, call->in[1]);
    node_id below = compare_integers(lowering, call->in[1], greater, call->in[0]);
    return resize(lowering, scalar(lowering, word, add_operation(lowering->graph, X86_SUB, 8, above, below)),
                  call->type, true);
}

/* ---- Overflow ---- */

/* The flags tell it for the widths that the machine has. Any other is computed with room to spare. */
static node_id overflows(struct lowering *lowering, const struct intrinsic_call *call, const struct value *result) {
    LLVMOpcode opcode = call->intrinsic->variant;
    bool is_signed = call->intrinsic->is_signed;
    unsigned bits = result->type->bits;
    if (bits == 32 || bits == 64) {
        x86_opcode test = opcode == LLVMAdd ? X86_ADD : opcode == LLVMSub ? X86_CMP : is_signed ? X86_IMUL : X86_MUL;
        return add_test(lowering->graph, test, bits / 8, call->in[0]->parts[0], call->in[1]->parts[0],
                        is_signed ? IF_OVERFLOW : IF_BELOW);
    }
    const struct type *wide = integer_type(lowering, (unsigned)align_up(opcode == LLVMMul ? 2 * bits : bits + 1, 64));
    const struct value *left = resize(lowering, call->in[0], wide, is_signed);
    const struct value *exact =
        integer_operation(lowering, opcode, left, resize(lowering, call->in[1], wide, is_signed));
    return compare_integers(lowering, exact, LLVMIntNE, resize(lowering, result, wide, is_signed));
}

static struct value *lower_with_overflow(struct lowering *lowering, const struct intrinsic_call *call) {
    if (call->in[0]->type->lane)
        give_up(lowering, "overflow of vectors");
    const struct value *result = integer_operation(lowering, call->intrinsic->variant, call->in[0], call->in[1]);
    struct value *pair = new_value(lowering, call->type);
    for (uint32_t i = 0; i < result->type->part_count; i++)
        pair->parts[i] = result->parts[i];
    pair->parts[result->type->part_count] = overflows(lowering, call, result);
    return pair;
}

/* A signed result that overflowed has the wrong sign, which tells the bound that it passed. */
static struct value *lower_saturating(struct lowering *lowering, const struct intrinsic_call *call) {
    LLVMOpcode opcode = call->intrinsic->variant;
    const struct value *result = integer_operation(lowering, opcode, call->in[0], call->in[1]);
    const struct value *bound = integer(lowering, call->type, opcode == LLVMAdd ? -1 : 0);
    if (call->intrinsic->is_signed) {
        const struct value *lowest =
            integer_operation_with(lowering, LLVMShl, integer(lowering, call->type, 1), call->type->bits - 1);
        bound = integer_operation(lowering, LLVMXor,
                                  integer_operation_with(lowering, LLVMAShr, result, call->type->bits - 1), lowest);
    }
    return choose(lowering, overflows(lowering, call, result), bound, result);
}

/* ---- Bits. The helpers take a word with no garbage. ---- */

static node_id count_ones(struct graph *graph, node_id word) {
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    for (unsigned i = 0; i < COUNT_OF(masks); i++) {
        node_id upper = add_operation_with(graph, X86_AND, add_operation_with(graph, X86_SHR, word, 1U << i), masks[i]);
        word = add_operation(graph, X86_ADD, 8, add_operation_with(graph, X86_AND, word, masks[i]), upper);
    }
    return add_operation_with(graph, X86_SHR, add_operation_with(graph, X86_IMUL, word, UINT64_MAX / UINT8_MAX), 56);
}

static node_id clean_word(struct graph *graph, const struct value *value, uint32_t index) {
    return add_extension(graph, value->parts[index], value->type->parts[index].bits, false);
}

static struct value *as_count(struct lowering *lowering, const struct intrinsic_call *call, node_id count) {
    return resize(lowering, scalar(lowering, integer_type(lowering, 64), count), call->type, false);
}

static struct value *lower_population(struct lowering *lowering, const struct intrinsic_call *call) {
    struct graph *graph = lowering->graph;
    node_id count = add_constant(graph, 0);
    for (uint32_t i = 0; i < call->type->part_count; i++)
        count = add_operation(graph, X86_ADD, 8, count, count_ones(graph, clean_word(graph, call->in[0], i)));
    return as_count(lowering, call, count);
}

/* The words are visited toward the end that is counted from, so the last that is not zero decides. */
static struct value *lower_zero_count(struct lowering *lowering, const struct intrinsic_call *call) {
    struct graph *graph = lowering->graph;
    bool is_leading = call->intrinsic->variant == X86_BSR;
    node_id count = add_constant(graph, call->type->bits);
    for (uint32_t step = 0, words = call->type->part_count; step < words; step++) {
        uint32_t i = is_leading ? step : words - 1 - step;
        node_id word = clean_word(graph, call->in[0], i);
        node_id bit = add_unary(graph, call->intrinsic->variant, BANK_GENERAL, 8, word);
        node_id here = is_leading
                           ? add_operation(graph, X86_SUB, 8, add_constant(graph, call->type->bits - 1 - 64 * i), bit)
                           : add_operation_with(graph, X86_ADD, bit, 64 * i);
        count = add_select(graph, add_comparison(graph, 8, word, IF_EQUAL, add_constant(graph, 0)), count, here);
    }
    return as_count(lowering, call, count);
}

static node_id reverse_within_bytes(struct graph *graph, node_id word) {
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    for (unsigned i = 0; i < COUNT_OF(masks); i++) {
        node_id down = add_operation_with(graph, X86_AND, add_operation_with(graph, X86_SHR, word, 1U << i), masks[i]);
        node_id up = add_operation_with(graph, X86_SHL, add_operation_with(graph, X86_AND, word, masks[i]), 1U << i);
        word = add_operation(graph, X86_OR, 8, down, up);
    }
    return word;
}

/* Reverses whole words, which leaves the garbage at the bottom, and then shifts that out. */
static struct value *lower_reversal(struct lowering *lowering, const struct intrinsic_call *call) {
    struct graph *graph = lowering->graph;
    uint32_t words = call->type->part_count;
    struct value *reversed = new_value(lowering, integer_type(lowering, 64 * words));
    for (uint32_t i = 0; i < words; i++) {
        node_id word = add_node(graph, (struct node){NODE_SWAP_BYTES, .size = 8, .in = {call->in[0]->parts[i]}});
        reversed->parts[words - 1 - i] = call->intrinsic->variant == 1 ? reverse_within_bytes(graph, word) : word;
    }
    return resize(lowering, integer_operation_with(lowering, LLVMLShr, reversed, 64 * words - call->type->bits),
                  call->type, false);
}

static struct value *lower_funnel_shift(struct lowering *lowering, const struct intrinsic_call *call) {
    bool is_left = call->intrinsic->variant == X86_ROL;
    unsigned bits = call->type->bits;
    const struct value *high = call->in[0], *low = call->in[1];
    if (high->parts[0] == low->parts[0] && (bits == 32 || bits == 64))
        return scalar(
            lowering, call->type,
            add_operation(lowering->graph, call->intrinsic->variant, bits / 8, low->parts[0], call->in[2]->parts[0]));
    if (bits == 1)
        return (struct value *)(is_left ? high : low);
    const struct value *count = is_power_of_two(bits) ? integer_operation_with(lowering, LLVMAnd, call->in[2], bits - 1)
                                                      : integer_operation_with(lowering, LLVMURem, call->in[2], bits);
    /* The other half moves by one and then by the rest, since a shift by the whole width is poison. */
    const struct value *rest = integer_operation(lowering, LLVMSub, integer(lowering, call->type, bits - 1), count);
    high = integer_operation(lowering, LLVMShl, integer_operation_with(lowering, LLVMShl, high, !is_left),
                             is_left ? count : rest);
    low = integer_operation(lowering, LLVMLShr, integer_operation_with(lowering, LLVMLShr, low, is_left),
                            is_left ? rest : count);
    return integer_operation(lowering, LLVMOr, high, low);
}

static struct value *lower_pointer_mask(struct lowering *lowering, const struct intrinsic_call *call) {
    return integer_operation(lowering, LLVMAnd, call->in[0], call->in[1]);
}

const struct intrinsic integer_intrinsics[] = {
    {"smax", lower_extreme, LLVMIntSGT, true},
    {"smin", lower_extreme, LLVMIntSLT, true},
    {"umax", lower_extreme, LLVMIntUGT, false},
    {"umin", lower_extreme, LLVMIntULT, false},
    {"abs", lower_absolute, 0, true},
    {"scmp", lower_three_way, LLVMIntSGT, true},
    {"ucmp", lower_three_way, LLVMIntUGT, false},
    {"sadd.with.overflow", lower_with_overflow, LLVMAdd, true},
    {"uadd.with.overflow", lower_with_overflow, LLVMAdd, false},
    {"ssub.with.overflow", lower_with_overflow, LLVMSub, true},
    {"usub.with.overflow", lower_with_overflow, LLVMSub, false},
    {"smul.with.overflow", lower_with_overflow, LLVMMul, true},
    {"umul.with.overflow", lower_with_overflow, LLVMMul, false},
    {"sadd.sat", lower_saturating, LLVMAdd, true},
    {"uadd.sat", lower_saturating, LLVMAdd, false},
    {"ssub.sat", lower_saturating, LLVMSub, true},
    {"usub.sat", lower_saturating, LLVMSub, false},
    {"ctpop", lower_population, 0, false},
    {"ctlz", lower_zero_count, X86_BSR, false},
    {"cttz", lower_zero_count, X86_BSF, false},
    {"bswap", lower_reversal, 8, false}, /* the variant is the number of bits that keep their order */
    {"bitreverse", lower_reversal, 1, false},
    {"fshl", lower_funnel_shift, X86_ROL, false},
    {"fshr", lower_funnel_shift, X86_ROR, false},
    {"ptrmask", lower_pointer_mask, 0, false},
    {0},
};
