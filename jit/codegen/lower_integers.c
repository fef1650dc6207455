/* Integers of up to 64 bits. An operation runs on 4 or 8 bytes, and extends only the inputs whose garbage would show.
 */
#include "jit/codegen/lowering.h"

struct value *integer(struct lowering *lowering, const struct type *type, int64_t constant) {
    struct value *value = new_value(lowering, type);
    for (uint32_t i = 0; i < type->part_count; i++)
        value->parts[i] =
            add_constant(lowering->graph, (uint64_t)(i ? constant >> 63 : constant) & low_bits(type->parts[i].bits));
    return value;
}

struct value *resize(struct lowering *lowering, const struct value *value, const struct type *type, bool is_signed) {
    struct graph *graph = lowering->graph;
    struct value *result = new_value(lowering, type);
    uint32_t top = value->type->part_count - 1;
    for (uint32_t i = 0; i < type->part_count; i++) {
        if (i < top || type->bits <= value->type->bits)
            result->parts[i] = value->parts[i];
        else if (i == top)
            result->parts[i] = add_extension(graph, value->parts[i], value->type->parts[i].bits, is_signed);
        else
            result->parts[i] =
                is_signed ? add_operation_with(graph, X86_SAR, result->parts[top], 63) : add_constant(graph, 0);
    }
    return result;
}

node_id as_word(struct lowering *lowering, const struct value *value, bool is_signed) {
    return add_extension(lowering->graph, value->parts[0], value->type->parts[0].bits, is_signed);
}

/* The value with no garbage in its low `size` bytes. */
static node_id filling(struct lowering *lowering, const struct value *value, unsigned size, bool is_signed) {
    return value->type->bits == 8 * size ? value->parts[0] : as_word(lowering, value, is_signed);
}

static node_id divide(struct lowering *lowering, LLVMOpcode opcode, unsigned size, const struct value *left,
                      const struct value *right) {
    struct graph *graph = lowering->graph;
    bool is_signed = opcode == LLVMSDiv || opcode == LLVMSRem, is_quotient = opcode == LLVMSDiv || opcode == LLVMUDiv;
    node_id dividend = filling(lowering, left, size, is_signed), divisor = filling(lowering, right, size, is_signed);
    uint64_t constant;
    if (!is_signed && is_integer_constant(graph, divisor, &constant) && is_power_of_two(constant &= low_bits(8 * size)))
        return add_operation(graph, is_quotient ? X86_SHR : X86_AND, size, dividend,
                             add_constant(graph, is_quotient ? (uint64_t)__builtin_ctzll(constant) : constant - 1));
    return add_rax_rdx(graph, is_signed ? X86_IDIV : X86_DIV, size, dividend, divisor, is_quotient ? RAX : RDX);
}

static node_id narrow_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                                const struct value *right) {
    static const x86_opcode opcodes[] = {
        [LLVMAdd] = X86_ADD, [LLVMSub] = X86_SUB, [LLVMMul] = X86_IMUL, [LLVMAnd] = X86_AND,  [LLVMOr] = X86_OR,
        [LLVMXor] = X86_XOR, [LLVMShl] = X86_SHL, [LLVMLShr] = X86_SHR, [LLVMAShr] = X86_SAR,
    };
    unsigned size = left->type->bits > 32 ? 8 : 4;
    if (!opcodes[opcode])
        return divide(lowering, opcode, size, left, right);
    bool shifts_right = opcode == LLVMLShr || opcode == LLVMAShr;
    node_id a = shifts_right ? filling(lowering, left, size, opcode == LLVMAShr) : left->parts[0];
    /* A shift reads only the low bits of its count. */
    node_id b = (shifts_right || opcode == LLVMShl) && right->type->bits < 8 ? as_word(lowering, right, false)
                                                                             : right->parts[0];
    return add_operation(lowering->graph, opcodes[opcode], size, a, b);
}

struct value *integer_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                                const struct value *right) {
    if (left->type->part_count > 1)
        return wide_operation(lowering, opcode, left, right);
    return scalar(lowering, left->type, narrow_operation(lowering, opcode, left, right));
}

struct value *integer_operation_with(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                                     int64_t right) {
    return integer_operation(lowering, opcode, left, integer(lowering, left->type, right));
}

node_id compare_integers(struct lowering *lowering, const struct value *left, LLVMIntPredicate predicate,
                         const struct value *right) {
    static const enum x86_condition conditions[] = {
        [LLVMIntEQ] = IF_EQUAL,    [LLVMIntNE] = IF_NOT_EQUAL,
        [LLVMIntUGT] = IF_ABOVE,   [LLVMIntUGE] = IF_ABOVE_OR_EQUAL,
        [LLVMIntULT] = IF_BELOW,   [LLVMIntULE] = IF_BELOW_OR_EQUAL,
        [LLVMIntSGT] = IF_GREATER, [LLVMIntSGE] = IF_GREATER_OR_EQUAL,
        [LLVMIntSLT] = IF_LESS,    [LLVMIntSLE] = IF_LESS_OR_EQUAL,
    };
    unsigned bits = left->type->bits, size = bits >= 8 && is_power_of_two(bits) ? bits / 8 : 8;
    if (bits > 64)
        return compare_wide(lowering, left, predicate, right);
    bool is_signed = predicate >= LLVMIntSGT;
    node_id a = filling(lowering, left, size, is_signed), b = filling(lowering, right, size, is_signed);
    return add_comparison(lowering->graph, size, a, conditions[predicate], b);
}
