/* Sends each instruction to its lowering. One on vectors that has no packed form is lowered lane by lane. */
#include "jit/codegen/lowering.h"

#include <string.h>

struct value *choose(struct lowering *lowering, node_id truth, const struct value *if_true,
                     const struct value *if_false) {
    struct value *result = new_value(lowering, if_true->type);
    for (uint32_t i = 0; i < result->type->part_count; i++)
        result->parts[i] = add_select(lowering->graph, truth, if_true->parts[i], if_false->parts[i]);
    return result;
}

/* `in` are scalars, but for the last two of a select. */
static struct value *operate(struct lowering *lowering, LLVMValueRef user, LLVMOpcode opcode, const struct type *type,
                             struct value *const *in) {
    switch (opcode) {
    case LLVMSDiv:
        if (LLVMIsAInstruction(user) && LLVMGetExact(user) && type->part_count == 1) {
            uint64_t divisor;
            if (is_integer_constant(lowering->graph, in[1]->parts[0], &divisor) && is_power_of_two(divisor) &&
                divisor <= low_bits(type->bits - 1))
                return integer_operation_with(lowering, LLVMAShr, in[0], __builtin_ctzll(divisor));
        }
        return integer_operation(lowering, opcode, in[0], in[1]);
    case LLVMFAdd:
    case LLVMFSub:
    case LLVMFMul:
    case LLVMFDiv:
    case LLVMFRem:
        return float_operation(lowering, opcode, in[0], in[1]);
    case LLVMFNeg:
        return mask_sign(lowering, X86_PXOR, in[0], false);
    case LLVMICmp:
        return scalar(lowering, type, compare_integers(lowering, in[0], LLVMGetICmpPredicate(user), in[1]));
    case LLVMFCmp:
        return scalar(lowering, type, compare_floats(lowering, in[0], LLVMGetFCmpPredicate(user), in[1]));
    case LLVMSelect:
        return choose(lowering, in[0]->parts[0], in[1], in[2]);
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMPtrToInt:
    case LLVMIntToPtr:
        return resize(lowering, in[0], type, opcode == LLVMSExt);
    case LLVMFPToUI:
    case LLVMFPToSI:
    case LLVMUIToFP:
    case LLVMSIToFP:
    case LLVMFPTrunc:
    case LLVMFPExt:
        return convert_float(lowering, opcode, in[0], type);
    default:
        return integer_operation(lowering, opcode, in[0], in[1]);
    }
}

static struct value *lower_lanewise(struct lowering *lowering, LLVMValueRef user, LLVMOpcode opcode, unsigned count) {
    const struct type *type = type_of(lowering, user);
    struct value *in[3], *lanes_in[3], *packed = NULL;
    for (unsigned i = 0; i < count; i++)
        in[i] = operand_of(lowering, user, i);
    if (!in[0]->type->lane)
        return operate(lowering, user, opcode, type, in);
    if (count == 2 && in[0]->type->kind == TYPE_PACKED)
        packed = opcode == LLVMICmp ? packed_comparison(lowering, type, in[0], LLVMGetICmpPredicate(user), in[1])
                                    : packed_operation(lowering, opcode, in[0], in[1]);
    if (packed)
        return packed;
    node_id lanes[PART_LIMIT];
    for (unsigned lane = 0; lane < type->lane_count; lane++) {
        for (unsigned i = 0; i < count; i++)
            lanes_in[i] = lane_of(lowering, in[i], lane);
        lanes[lane] = operate(lowering, user, opcode, type->lane, lanes_in)->parts[0];
    }
    return vector_of(lowering, type, lanes);
}

/* The index of the first part of the member that an extractvalue or insertvalue names. */
static uint32_t first_part_of_member(struct lowering *lowering, LLVMValueRef instruction, LLVMTypeRef type) {
    const unsigned *indices = LLVMGetIndices(instruction);
    uint32_t first = 0;
    for (unsigned i = 0; i < LLVMGetNumIndices(instruction); i++) {
        if (LLVMGetTypeKind(type) == LLVMArrayTypeKind) {
            type = LLVMGetElementType(type);
            first += indices[i] * describe_type(&lowering->facts->types, type)->part_count;
            continue;
        }
        for (unsigned member = 0; member < indices[i]; member++)
            first += describe_type(&lowering->facts->types, LLVMStructGetTypeAtIndex(type, member))->part_count;
        type = LLVMStructGetTypeAtIndex(type, indices[i]);
    }
    return first;
}

static struct value *lower_member_access(struct lowering *lowering, LLVMValueRef instruction, bool inserts) {
    const struct value *whole = operand_of(lowering, instruction, 0);
    struct value *result = new_value(lowering, type_of(lowering, instruction));
    uint32_t first = first_part_of_member(lowering, instruction, whole->type->source);
    memcpy(result->parts, whole->parts + (inserts ? 0 : first), result->type->part_count * sizeof(node_id));
    if (inserts) {
        const struct value *member = operand_of(lowering, instruction, 1);
        memcpy(result->parts + first, member->parts, member->type->part_count * sizeof(node_id));
    }
    return result;
}

/* Flags such as nsw and fast only allow other results, so the exact one is always right. */
struct value *lower_operation(struct lowering *lowering, LLVMValueRef user, LLVMOpcode opcode) {
    switch (opcode) {
    case LLVMFNeg:
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMPtrToInt:
    case LLVMIntToPtr:
    case LLVMFPToUI:
    case LLVMFPToSI:
    case LLVMUIToFP:
    case LLVMSIToFP:
    case LLVMFPTrunc:
    case LLVMFPExt:
        return lower_lanewise(lowering, user, opcode, 1);
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMURem:
    case LLVMSRem:
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr:
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor:
    case LLVMFAdd:
    case LLVMFSub:
    case LLVMFMul:
    case LLVMFDiv:
    case LLVMFRem:
    case LLVMICmp:
    case LLVMFCmp:
        return lower_lanewise(lowering, user, opcode, 2);
    case LLVMSelect:
        return lower_lanewise(lowering, user, opcode, 3);
    case LLVMBitCast:
        return reinterpret(lowering, operand_of(lowering, user, 0), type_of(lowering, user));
    case LLVMFreeze: /* a register's bits never change by themselves */
        return operand_of(lowering, user, 0);
    case LLVMExtractValue:
    case LLVMInsertValue:
        return lower_member_access(lowering, user, opcode == LLVMInsertValue);
    case LLVMExtractElement:
    case LLVMInsertElement:
    case LLVMShuffleVector:
        return lower_lane_access(lowering, user, opcode);
    case LLVMAlloca:
        return lower_alloca(lowering, user);
    case LLVMGetElementPtr:
        return lower_address(lowering, user);
    case LLVMLoad:
        return lower_load(lowering, user);
    case LLVMStore:
        lower_store(lowering, user);
        return NULL;
    case LLVMFence:
    case LLVMAtomicCmpXchg:
    case LLVMAtomicRMW:
        return lower_atomic(lowering, user, opcode);
    case LLVMCall:
        return lower_call(lowering, user);
    default:
        give_up(lowering, "an unknown instruction");
    }
}
