/* Intrinsics on floating-point numbers. */
#include "jit/codegen/intrinsics.h"

static struct value *lower_as_libm(struct lowering *lowering, const struct intrinsic_call *call) {
    if (call->type->kind == TYPE_INTEGER && call->type->bits > 64)
        give_up(lowering, "rounding to a wide integer");
    return call_math(lowering, call->intrinsic->name, call->type, call->in, call->count);
}

/* The second operand is C's int. */
static struct value *lower_with_exponent(struct lowering *lowering, const struct intrinsic_call *call) {
    static const char *const powers[] = {
        [TYPE_FLOAT] = "__powisf2", [TYPE_DOUBLE] = "__powidf2", [TYPE_X87] = "__powixf2", [TYPE_QUAD] = "__powitf2"};
    if (call->in[1]->type->bits != 32)
        give_up(lowering, "an exponent of an unusual type");
    return call->intrinsic->variant ? call_library(lowering, powers[call->type->kind], call->type, call->in, 2)
                                    : lower_as_libm(lowering, call);
}

static struct value *lower_square_root(struct lowering *lowering, const struct intrinsic_call *call) {
    return square_root(lowering, call->in[0]);
}

static struct value *lower_magnitude(struct lowering *lowering, const struct intrinsic_call *call) {
    return mask_sign(lowering, X86_PAND, call->in[0], true);
}

static struct value *lower_copy_sign(struct lowering *lowering, const struct intrinsic_call *call) {
    node_id magnitude = lower_magnitude(lowering, call)->parts[0];
    node_id sign = mask_sign(lowering, X86_PAND, call->in[1], false)->parts[0];
    return scalar(lowering, call->type, add_xmm_operation(lowering->graph, X86_POR, magnitude, sign));
}

/* fmuladd must round as LLVM's code for the function would: once if its CPU has the instruction, and else twice. */
static struct value *lower_multiply_add(struct lowering *lowering, const struct intrinsic_call *call) {
    bool must_fuse = call->intrinsic->variant;
    uint32_t target = lowering->attributes;
    if (!(target & (NAMES_CPU | NAMES_FEATURES)))
        target = describe_cpu(lowering->facts->unit->cpu);
    else if (!(target & NAMES_CPU && target & NAMES_FEATURES) && describe_cpu(lowering->facts->unit->cpu))
        target |= MAY_HAVE_FMA;
    if (call->type->kind <= TYPE_DOUBLE && target & HAS_FMA)
        return scalar(lowering, call->type,
                      add_node(lowering->graph, (struct node){NODE_FUSED, BANK_XMM, (uint8_t)(call->type->bits / 8),
                                                              .in = {call->in[0]->parts[0], call->in[1]->parts[0],
                                                                     call->in[2]->parts[0]}}));
    if (must_fuse)
        return lower_as_libm(lowering, call);
    if (call->type->kind <= TYPE_DOUBLE && target & MAY_HAVE_FMA)
        give_up(lowering, "fmuladd for a CPU that may or may not fuse it");
    return float_operation(lowering, LLVMFAdd, float_operation(lowering, LLVMFMul, call->in[0], call->in[1]),
                           call->in[2]);
}

static node_id is_nan(struct lowering *lowering, const struct value *value) {
    return compare_floats(lowering, value, LLVMRealUNO, value);
}

/* minnum and maxnum ignore a NaN. */
static struct value *lower_number_extreme(struct lowering *lowering, const struct intrinsic_call *call) {
    const struct value *a = call->in[0], *b = call->in[1];
    const struct value *extreme = choose(lowering, compare_floats(lowering, b, call->intrinsic->variant, a), b, a);
    return choose(lowering, is_nan(lowering, a), b, extreme);
}

/* minimum and maximum return a NaN, and put -0 below +0. Equal numbers differ at most in that sign. */
static struct value *lower_extreme(struct lowering *lowering, const struct intrinsic_call *call) {
    LLVMRealPredicate predicate = call->intrinsic->variant;
    const struct value *a = call->in[0], *b = call->in[1];
    const struct value *merged = scalar(
        lowering, call->type,
        add_xmm_operation(lowering->graph, predicate == LLVMRealOLT ? X86_POR : X86_PAND, a->parts[0], b->parts[0]));
    const struct value *extreme = choose(lowering, compare_floats(lowering, a, predicate, b), a, b);
    extreme = choose(lowering, compare_floats(lowering, a, LLVMRealOEQ, b), merged, extreme);
    return choose(lowering, is_nan(lowering, a), a, extreme);
}

static struct value *power_of_two(struct lowering *lowering, const struct type *type, unsigned exponent, double sign) {
    for (; exponent; exponent--)
        sign *= 2;
    return value_of(lowering, LLVMConstReal(type->source, sign));
}

static struct value *lower_saturating_conversion(struct lowering *lowering, const struct intrinsic_call *call) {
    bool is_signed = call->intrinsic->is_signed;
    const struct value *number = call->in[0];
    const struct value *result = convert_float(lowering, is_signed ? LLVMFPToSI : LLVMFPToUI, number, call->type);
    const struct value *highest = integer(lowering, call->type, -1);
    if (is_signed)
        highest = call->type->bits > 1 ? integer_operation_with(lowering, LLVMLShr, highest, 1)
                                       : zero_of(lowering, call->type);
    const struct value *lowest = integer_operation_with(lowering, LLVMXor, highest, -1);
    unsigned exponent = call->type->bits - is_signed;
    node_id is_high = compare_floats(lowering, number, LLVMRealOGE, power_of_two(lowering, number->type, exponent, 1));
    result = choose(lowering, is_high, highest, result);
    node_id is_low =
        compare_floats(lowering, number, LLVMRealOLE, power_of_two(lowering, number->type, exponent, -is_signed));
    result = choose(lowering, is_low, lowest, result);
    return choose(lowering, is_nan(lowering, number), zero_of(lowering, call->type), result);
}

/* As unsigned integers, the magnitudes are in the order zero, subnormal, normal, infinite, signalling NaN, quiet NaN.
 */
static struct value *lower_class_test(struct lowering *lowering, const struct intrinsic_call *call) {
    enum { SIGNALLING = 1, QUIET = 2, NEGATIVE_ZERO = 1 << 5, POSITIVE_ZERO = 1 << 6 };
    struct graph *graph = lowering->graph;
    const struct type *type = call->in[0]->type;
    if (type->kind > TYPE_DOUBLE)
        give_up(lowering, "the class of a long double");
    uint64_t smallest_normal = UINT64_C(1) << (type->kind == TYPE_FLOAT ? 23 : 52);
    uint64_t infinity = low_bits(type->bits - 1) & -smallest_normal;
    const uint64_t bounds[] = {1, smallest_normal, infinity, infinity + 1, infinity + smallest_normal / 2};
    node_id bits = add_move_to_bank(graph, BANK_GENERAL, call->in[0]->parts[0]);
    node_id magnitude = add_extension(graph, bits, type->bits - 1, false);
    node_id is_negative = add_comparison(graph, type->bits / 8, bits, IF_LESS, add_constant(graph, 0)), class = 0;
    for (unsigned i = 0; i <= COUNT_OF(bounds); i++) {
        node_id here = add_constant(graph, i < 4 ? POSITIVE_ZERO << i : i == 4 ? SIGNALLING : QUIET);
        if (i < 4)
            here = add_select(graph, is_negative, add_constant(graph, NEGATIVE_ZERO >> i), here);
        if (i)
            here = add_select(graph, add_comparison(graph, 8, magnitude, IF_BELOW, add_constant(graph, bounds[i - 1])),
                              class, here);
        class = here;
    }
    return scalar(lowering, call->type, add_test(graph, X86_TEST, 4, class, call->in[1]->parts[0], IF_NOT_EQUAL));
}

#define LIBM(name) {#name, lower_as_libm, 0, false}

/* clang-format off */
const struct intrinsic float_intrinsics[] = {
    {"sqrt", lower_square_root, 0, false},
    {"fabs", lower_magnitude, 0, false},
    {"copysign", lower_copy_sign, 0, false},
    {"fmuladd", lower_multiply_add, false, false},
    {"fma", lower_multiply_add, true, false},
    {"minnum", lower_number_extreme, LLVMRealOLT, false},
    {"maxnum", lower_number_extreme, LLVMRealOGT, false},
    {"minimum", lower_extreme, LLVMRealOLT, false},
    {"maximum", lower_extreme, LLVMRealOGT, false},
    {"fptosi.sat", lower_saturating_conversion, 0, true},
    {"fptoui.sat", lower_saturating_conversion, 0, false},
    {"is.fpclass", lower_class_test, 0, false},
    {"ldexp", lower_with_exponent, false, false},
    {"powi", lower_with_exponent, true, false},
    LIBM(floor), LIBM(ceil), LIBM(trunc), LIBM(round), LIBM(roundeven), LIBM(rint), LIBM(nearbyint),
    LIBM(lround), LIBM(llround), LIBM(lrint), LIBM(llrint),
    LIBM(sin), LIBM(cos), LIBM(tan), LIBM(asin), LIBM(acos), LIBM(atan), LIBM(atan2),
    LIBM(sinh), LIBM(cosh), LIBM(tanh),
    LIBM(exp), LIBM(exp2), LIBM(exp10), LIBM(log), LIBM(log2), LIBM(log10), LIBM(pow),
    {0},
};
/* clang-format on */
