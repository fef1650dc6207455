/* Floating point: float and double with SSE2, long double with the x87, and __float128 with libgcc. */
#include "jit/codegen/lowering.h"

#include "base/strings.h"

#include <stdio.h>

enum { NAME_SIZE = 32 };
/* The bits of an LLVMRealPredicate, which holds if the outcome is one of them. */
enum { OUTCOME_EQUAL = 1, OUTCOME_GREATER = 2, OUTCOME_LESS = 4, OUTCOME_UNORDERED = 8, EVERY_OUTCOME = 15 };

static x86_opcode scalar_prefix(const struct type *type) {
    return type->kind == TYPE_FLOAT ? X86_SS : X86_SD;
}

/* libgcc's letters for a type. */
static const char *mode_of(const struct type *type) {
    static const char *const modes[] = {
        [TYPE_FLOAT] = "sf", [TYPE_DOUBLE] = "df", [TYPE_X87] = "xf", [TYPE_QUAD] = "tf"};
    return modes[type->kind];
}

struct value *call_math(struct lowering *lowering, const char *name, const struct type *result,
                        const struct value *const *arguments, unsigned count) {
    static const char *const suffixes[] = {
        [TYPE_FLOAT] = "f", [TYPE_DOUBLE] = "", [TYPE_X87] = "l", [TYPE_QUAD] = "f128"};
    char full_name[NAME_SIZE];
    snprintf(full_name, sizeof full_name, "%s%s", name, suffixes[arguments[0]->type->kind]);
    /* LLVM may have instructions for these, so a program may lack libm, or define `floor` by means of llvm.floor. */
    const struct codegen_unit *unit = lowering->facts->unit;
    if (is_one_of(name, "ceil floor fma ldexp llrint lrint nearbyint rint round roundeven trunc") &&
        !unit->reaches_libm(unit->context, full_name))
        give_up(lowering, "an operation whose function in libm may be missing or replaced");
    return call_library(lowering, full_name, result, arguments, count);
}

/* ---- The x87, whose operands pass through memory ---- */

enum { X87_OLD_CONTROL = 16, X87_NEW_CONTROL = 18, X87_ROOM_SIZE = 32 };

static node_id x87_room(struct lowering *lowering) {
    if (!lowering->x87_room)
        lowering->x87_room = add_local(lowering->graph, X87_ROOM_SIZE, STACK_ALIGNMENT);
    return lowering->x87_room;
}

static void x87_on_memory(struct lowering *lowering, x86_opcode opcode, int offset) {
    node_id room = x87_room(lowering);
    add_node(lowering->graph, (struct node){NODE_INSTRUCTION, .in = {room}, .constant = offset, .opcode = opcode});
}

static void x87_on_stack(struct lowering *lowering, x86_opcode opcode, uint8_t reg) {
    add_node(lowering->graph, (struct node){NODE_INSTRUCTION, .reg = reg, .opcode = opcode});
}

static void x87_load(struct lowering *lowering, x86_opcode opcode, unsigned size, node_id value) {
    add_store(lowering->graph, size, x87_room(lowering), 0, value);
    x87_on_memory(lowering, opcode, 0);
}

static node_id x87_store(struct lowering *lowering, x86_opcode opcode, enum bank bank, unsigned size) {
    x87_on_memory(lowering, opcode, 0);
    return add_load(lowering->graph, bank, size, x87_room(lowering), 0);
}

void push_x87(struct lowering *lowering, node_id value) {
    x87_load(lowering, X86_FLD80, 16, value);
}

node_id pop_x87(struct lowering *lowering) {
    return x87_store(lowering, X86_FSTP80, BANK_XMM, 16);
}

static node_id truncate_x87(struct lowering *lowering, node_id value) {
    enum { ROUND_TOWARD_ZERO = 0xc00 };
    struct graph *graph = lowering->graph;
    x87_on_memory(lowering, X86_FNSTCW, X87_OLD_CONTROL);
    node_id control = add_load(graph, BANK_GENERAL, 2, x87_room(lowering), X87_OLD_CONTROL);
    add_store(graph, 2, x87_room(lowering), X87_NEW_CONTROL,
              add_operation_with(graph, X86_OR, control, ROUND_TOWARD_ZERO));
    push_x87(lowering, value);
    x87_on_memory(lowering, X86_FLDCW, X87_NEW_CONTROL);
    node_id result = x87_store(lowering, X86_FISTP64, BANK_GENERAL, 8);
    x87_on_memory(lowering, X86_FLDCW, X87_OLD_CONTROL);
    return result;
}

/* ---- Arithmetic ---- */

struct value *float_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                              const struct value *right) {
    static const struct {
        x86_opcode sse, x87;
        const char *quad;
    } forms[] = {[LLVMFAdd] = {X86_FLOAT_ADD, X86_FADDP, "__addtf3"},
                 [LLVMFSub] = {X86_FLOAT_SUB, X86_FSUBP, "__subtf3"},
                 [LLVMFMul] = {X86_FLOAT_MUL, X86_FMULP, "__multf3"},
                 [LLVMFDiv] = {X86_FLOAT_DIV, X86_FDIVP, "__divtf3"}};
    const struct type *type = left->type;
    const struct value *arguments[] = {left, right};
    if (opcode == LLVMFRem)
        return call_math(lowering, "fmod", type, arguments, 2);
    if (type->kind == TYPE_QUAD)
        return call_library(lowering, forms[opcode].quad, type, arguments, 2);
    if (type->kind == TYPE_X87) {
        push_x87(lowering, left->parts[0]);
        push_x87(lowering, right->parts[0]);
        x87_on_stack(lowering, forms[opcode].x87, 1);
        return scalar(lowering, type, pop_x87(lowering));
    }
    x86_opcode prefix = !type->lane ? scalar_prefix(type) : type->lane->kind == TYPE_FLOAT ? X86_PS : X86_PD;
    return scalar(lowering, type,
                  add_xmm_operation(lowering->graph, prefix | forms[opcode].sse, left->parts[0], right->parts[0]));
}

struct value *mask_sign(struct lowering *lowering, x86_opcode opcode, const struct value *value, bool is_inverted) {
    unsigned sign = value->type->bits - 1;
    uint64_t halves[2] = {0}, flip = is_inverted ? UINT64_MAX : 0;
    halves[sign / 64] = UINT64_C(1) << sign % 64;
    node_id mask = add_xmm_constant(lowering->graph, halves[0] ^ flip, halves[1] ^ flip);
    return scalar(lowering, value->type, add_xmm_operation(lowering->graph, opcode, value->parts[0], mask));
}

struct value *square_root(struct lowering *lowering, const struct value *value) {
    const struct type *type = value->type;
    if (type->kind == TYPE_QUAD)
        return call_math(lowering, "sqrt", type, &value, 1);
    if (type->kind != TYPE_X87)
        return scalar(
            lowering, type,
            add_xmm_operation(lowering->graph, scalar_prefix(type) | X86_FLOAT_SQRT, value->parts[0], value->parts[0]));
    push_x87(lowering, value->parts[0]);
    x87_on_stack(lowering, X86_FSQRT, 2);
    return scalar(lowering, type, pop_x87(lowering));
}

/* ---- Comparisons. The functions for each type take the predicates that do not hold for a NaN. ---- */

static node_id compare_sse(struct lowering *lowering, const struct value *left, unsigned outcomes,
                           const struct value *right) {
    static const enum x86_condition conditions[] = {
        [LLVMRealOGT] = IF_ABOVE,          [LLVMRealOGE] = IF_ABOVE_OR_EQUAL, [LLVMRealOLT] = IF_ABOVE,
        [LLVMRealOLE] = IF_ABOVE_OR_EQUAL, [LLVMRealONE] = IF_NOT_EQUAL,      [LLVMRealORD] = IF_NO_PARITY};
    struct graph *graph = lowering->graph;
    bool is_swapped = outcomes == LLVMRealOLT || outcomes == LLVMRealOLE;
    node_id a = (is_swapped ? right : left)->parts[0], b = (is_swapped ? left : right)->parts[0];
    if (outcomes != LLVMRealOEQ)
        return add_test(graph, left->type->kind == TYPE_FLOAT ? X86_UCOMISS : X86_UCOMISD, 4, a, b,
                        conditions[outcomes]);
    /* No single condition tells equal from unordered, so this takes a mask, for which the immediate 0 means equal. */
    return add_move_to_bank(graph, BANK_GENERAL,
                            add_xmm_operation(graph, scalar_prefix(left->type) | X86_FLOAT_CMP, a, b));
}

static node_id compare_x87(struct lowering *lowering, const struct value *left, unsigned outcomes,
                           const struct value *right) {
    enum { C0 = 0x100, C2 = 0x400, C3 = 0x4000 };
    static const uint16_t statuses[] = {[OUTCOME_EQUAL] = C3, [OUTCOME_GREATER] = 0, [OUTCOME_LESS] = C0};
    struct graph *graph = lowering->graph;
    push_x87(lowering, right->parts[0]);
    push_x87(lowering, left->parts[0]);
    x87_on_stack(lowering, X86_FUCOMPP, 1);
    node_id status = add_operation_with(graph, X86_AND, x87_store(lowering, X86_FNSTSW, BANK_GENERAL, 2), C0 | C2 | C3);
    node_id truth = add_constant(graph, 0);
    for (unsigned outcome = OUTCOME_EQUAL; outcome <= OUTCOME_LESS; outcome *= 2)
        if (outcomes & outcome)
            truth = add_operation(graph, X86_OR, 4, truth,
                                  add_comparison(graph, 4, status, IF_EQUAL, add_constant(graph, statuses[outcome])));
    return truth;
}

static node_id compare_quads(struct lowering *lowering, const struct value *left, unsigned outcomes,
                             const struct value *right) {
    static const struct {
        const char *name;
        LLVMIntPredicate predicate; /* of its result and 0 */
    } forms[] = {[LLVMRealOEQ] = {"__eqtf2", LLVMIntEQ},  [LLVMRealOGT] = {"__gttf2", LLVMIntSGT},
                 [LLVMRealOGE] = {"__getf2", LLVMIntSGE}, [LLVMRealOLT] = {"__lttf2", LLVMIntSLT},
                 [LLVMRealOLE] = {"__letf2", LLVMIntSLE}, [LLVMRealORD] = {"__unordtf2", LLVMIntEQ}};
    if (outcomes == LLVMRealONE) {
        node_id is_less = compare_quads(lowering, left, LLVMRealOLT, right);
        return add_operation(lowering->graph, X86_OR, 4, is_less, compare_quads(lowering, left, LLVMRealOGT, right));
    }
    const struct value *arguments[] = {left, right};
    const struct value *result = call_library(lowering, forms[outcomes].name, integer_type(lowering, 32), arguments, 2);
    return compare_integers(lowering, result, forms[outcomes].predicate, zero_of(lowering, result->type));
}

node_id compare_floats(struct lowering *lowering, const struct value *left, LLVMRealPredicate predicate,
                       const struct value *right) {
    bool is_negated = predicate & OUTCOME_UNORDERED;
    unsigned outcomes = is_negated ? predicate ^ EVERY_OUTCOME : predicate;
    enum type_kind kind = left->type->kind;
    node_id truth = !outcomes           ? add_constant(lowering->graph, 0)
                    : kind == TYPE_X87  ? compare_x87(lowering, left, outcomes, right)
                    : kind == TYPE_QUAD ? compare_quads(lowering, left, outcomes, right)
                                        : compare_sse(lowering, left, outcomes, right);
    return add_operation_with(lowering->graph, X86_XOR, truth, is_negated);
}

/* ---- Conversions ---- */

static bool needs_libgcc(const struct type *floating, const struct type *whole, bool is_signed) {
    return whole->bits > 64 || floating->kind == TYPE_QUAD ||
           (floating->kind == TYPE_X87 && whole->bits == 64 && !is_signed);
}

static const struct type *libgcc_integer(struct lowering *lowering, const struct type *type) {
    if (type->bits > 128)
        give_up(lowering, "a conversion of more than 128 bits");
    return integer_type(lowering, 128);
}

/* A number with its top bit set is halved, keeping the lost bit so that it rounds the same, and then doubled. */
static node_id from_unsigned_word(struct graph *graph, x86_opcode prefix, node_id word) {
    node_id is_large = add_comparison(graph, 8, word, IF_LESS, add_constant(graph, 0));
    node_id odd = add_operation_with(graph, X86_AND, word, 1);
    node_id half = add_operation(graph, X86_OR, 8, add_operation_with(graph, X86_SHR, word, 1), odd);
    node_id result =
        add_unary(graph, prefix | X86_FLOAT_FROM_INTEGER, BANK_XMM, 8, add_select(graph, is_large, half, word));
    return add_select(graph, is_large, add_xmm_operation(graph, prefix | X86_FLOAT_ADD, result, result), result);
}

static node_id from_integer(struct lowering *lowering, const struct value *value, const struct type *type,
                            bool is_signed) {
    if (needs_libgcc(type, value->type, is_signed)) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "__float%sti%s", is_signed ? "" : "un", mode_of(type));
        value = resize(lowering, value, libgcc_integer(lowering, value->type), is_signed);
        return call_library(lowering, name, type, &value, 1)->parts[0];
    }
    node_id word = as_word(lowering, value, is_signed);
    if (type->kind == TYPE_X87) {
        x87_load(lowering, X86_FILD64, 8, word);
        return pop_x87(lowering);
    }
    if (!is_signed && value->type->bits == 64)
        return from_unsigned_word(lowering->graph, scalar_prefix(type), word);
    return add_unary(lowering->graph, scalar_prefix(type) | X86_FLOAT_FROM_INTEGER, BANK_XMM, 8, word);
}

/* From 2^63 on, the signed conversion gives 2^63, and that of the number less 2^63 gives the other bits. */
static node_id to_unsigned_word(struct graph *graph, const struct type *type, node_id number) {
    x86_opcode prefix = scalar_prefix(type);
    node_id limit = add_xmm_constant(graph, type->kind == TYPE_FLOAT ? 0x5f000000 : 0x43e0000000000000, 0);
    node_id small = add_unary(graph, prefix | X86_FLOAT_TO_INTEGER, BANK_GENERAL, 8, number);
    node_id rest = add_unary(graph, prefix | X86_FLOAT_TO_INTEGER, BANK_GENERAL, 8,
                             add_xmm_operation(graph, prefix | X86_FLOAT_SUB, number, limit));
    return add_operation(graph, X86_OR, 8, small,
                         add_operation(graph, X86_AND, 8, rest, add_operation_with(graph, X86_SAR, small, 63)));
}

/* A number that is out of range gives poison, but programs notice if it is not the poison that LLVM's code gives. */
static struct value *to_integer(struct lowering *lowering, const struct value *value, const struct type *type,
                                bool is_signed) {
    if (needs_libgcc(value->type, type, is_signed)) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "__fix%s%sti", is_signed ? "" : "uns", mode_of(value->type));
        return resize(lowering, call_library(lowering, name, libgcc_integer(lowering, type), &value, 1), type, false);
    }
    if (value->type->kind == TYPE_X87)
        return scalar(lowering, type, truncate_x87(lowering, value->parts[0]));
    if (!is_signed && type->bits == 64)
        return scalar(lowering, type, to_unsigned_word(lowering->graph, value->type, value->parts[0]));
    return scalar(lowering, type,
                  add_unary(lowering->graph, scalar_prefix(value->type) | X86_FLOAT_TO_INTEGER, BANK_GENERAL,
                            type->bits + !is_signed > 32 ? 8 : 4, value->parts[0]));
}

static node_id to_other_float(struct lowering *lowering, const struct value *value, const struct type *type) {
    const struct type *from = value->type;
    if (from->kind == TYPE_QUAD || type->kind == TYPE_QUAD) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "__%s%s%s2", type->kind == TYPE_QUAD ? "extend" : "trunc", mode_of(from),
                 mode_of(type));
        return call_library(lowering, name, type, &value, 1)->parts[0];
    }
    if (type->kind == TYPE_X87) {
        x87_load(lowering, from->kind == TYPE_FLOAT ? X86_FLD32 : X86_FLD64, from->bits / 8, value->parts[0]);
        return pop_x87(lowering);
    }
    if (from->kind == TYPE_X87) {
        push_x87(lowering, value->parts[0]);
        return x87_store(lowering, type->kind == TYPE_FLOAT ? X86_FSTP32 : X86_FSTP64, BANK_XMM, type->bits / 8);
    }
    return add_xmm_operation(lowering->graph, scalar_prefix(from) | X86_FLOAT_TO_OTHER, value->parts[0],
                             value->parts[0]);
}

struct value *convert_float(struct lowering *lowering, LLVMOpcode opcode, const struct value *value,
                            const struct type *type) {
    if (type->kind == TYPE_INTEGER)
        return to_integer(lowering, value, type, opcode == LLVMFPToSI);
    return scalar(lowering, type,
                  value->type->kind == TYPE_INTEGER ? from_integer(lowering, value, type, opcode == LLVMSIToFP)
                                                    : to_other_float(lowering, value, type));
}
