/* Integers of more than 64 bits, word by word. A carry is a comparison, so no flag lives from one node to the next. */
#include "jit/codegen/lowering.h"

/* The value with its top word extended. */
static struct value *in_whole_words(struct lowering *lowering, const struct value *value, bool is_signed) {
    return resize(lowering, value, integer_type(lowering, 64 * value->type->part_count), is_signed);
}

/* Adds or subtracts `word` at `words[0]`, and carries through the other `count - 1`. */
static void accumulate(struct graph *graph, x86_opcode opcode, node_id *words, uint32_t count, node_id word) {
    for (uint32_t i = 0; i < count; i++) {
        node_id before = words[i];
        words[i] = add_operation(graph, opcode, 8, before, word);
        word = add_comparison(graph, 8, opcode == X86_ADD ? words[i] : before, IF_BELOW, word);
    }
}

static void multiply(struct graph *graph, const struct value *left, const struct value *right, struct value *product) {
    uint32_t count = product->type->part_count;
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = 0, place = i; place < count; j++, place++) {
            node_id a = left->parts[i], b = right->parts[j];
            accumulate(graph, X86_ADD, product->parts + place, count - place, add_operation(graph, X86_IMUL, 8, a, b));
            accumulate(graph, X86_ADD, product->parts + place + 1, count - place - 1,
                       add_rax_rdx(graph, X86_MUL, 8, a, b, RDX));
        }
    }
}

/* Shifts by the count's low six bits, and then by one word, two, four and so on for each further bit that is set. */
static void shift(struct lowering *lowering, LLVMOpcode opcode, const struct value *value, node_id count,
                  struct value *result) {
    struct graph *graph = lowering->graph;
    bool is_left = opcode == LLVMShl;
    uint32_t size = value->type->part_count;
    const node_id *parts = in_whole_words(lowering, value, opcode == LLVMAShr)->parts;
    node_id fill =
        opcode == LLVMAShr ? add_operation_with(graph, X86_SAR, parts[size - 1], 63) : add_constant(graph, 0);
    x86_opcode along = is_left ? X86_SHL : X86_SHR, against = is_left ? X86_SHR : X86_SHL;
    node_id words[PART_LIMIT + 1]; /* each takes its new bits from the next */
    for (uint32_t i = 0; i <= size; i++)
        words[i] = i == size ? fill : parts[is_left ? size - 1 - i : i];
    node_id complement = add_operation_with(graph, X86_XOR, count, 63);
    for (uint32_t i = 0; i < size; i++) {
        node_id incoming =
            add_operation(graph, against, 8, add_operation_with(graph, against, words[i + 1], 1), complement);
        words[i] = add_operation(graph, X86_OR, 8, add_operation(graph, along, 8, words[i], count), incoming);
    }
    for (uint32_t step = 1; step < size; step *= 2) {
        node_id is_set = add_test(graph, X86_TEST, 4, count, add_constant(graph, 64 * step), IF_NOT_EQUAL);
        for (uint32_t i = 0; i < size; i++)
            words[i] = add_select(graph, is_set, i + step < size ? words[i + step] : fill, words[i]);
    }
    for (uint32_t i = 0; i < size; i++)
        result->parts[is_left ? size - 1 - i : i] = words[i];
}

static struct value *divide(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                            const struct value *right) {
    static const char *const names[] = {
        [LLVMUDiv] = "__udivti3", [LLVMSDiv] = "__divti3", [LLVMURem] = "__umodti3", [LLVMSRem] = "__modti3"};
    if (left->type->bits > 128)
        give_up(lowering, "a division of more than 128 bits");
    bool is_signed = opcode == LLVMSDiv || opcode == LLVMSRem;
    const struct value *arguments[2];
    arguments[0] = in_whole_words(lowering, left, is_signed);
    arguments[1] = in_whole_words(lowering, right, is_signed);
    return resize(lowering, call_library(lowering, names[opcode], arguments[0]->type, arguments, 2), left->type, false);
}

struct value *wide_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                             const struct value *right) {
    struct graph *graph = lowering->graph;
    struct value *result =
        opcode == LLVMMul ? zero_of(lowering, left->type) : resize(lowering, left, left->type, false);
    uint32_t count = left->type->part_count;
    switch (opcode) {
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor:
        for (uint32_t i = 0; i < count; i++)
            result->parts[i] = add_operation(graph,
                                             opcode == LLVMAnd  ? X86_AND
                                             : opcode == LLVMOr ? X86_OR
                                                                : X86_XOR,
                                             8, left->parts[i], right->parts[i]);
        return result;
    case LLVMAdd:
    case LLVMSub:
        for (uint32_t i = 0; i < count; i++)
            accumulate(graph, opcode == LLVMAdd ? X86_ADD : X86_SUB, result->parts + i, count - i, right->parts[i]);
        return result;
    case LLVMMul:
        multiply(graph, left, right, result);
        return result;
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr:
        shift(lowering, opcode, left, right->parts[0], result);
        return result;
    default:
        return divide(lowering, opcode, left, right);
    }
}

/* The highest word that differs decides, and only the top one has a sign. */
node_id compare_wide(struct lowering *lowering, const struct value *left, LLVMIntPredicate predicate,
                     const struct value *right) {
    bool is_signed = predicate >= LLVMIntSGT;
    LLVMIntPredicate unsigned_predicate = is_signed ? predicate - (LLVMIntSGT - LLVMIntUGT) : predicate;
    node_id truth = 0;
    for (uint32_t i = 0, count = left->type->part_count; i < count; i++) {
        const struct type *type = integer_type(lowering, left->type->parts[i].bits);
        const struct value *a = scalar(lowering, type, left->parts[i]), *b = scalar(lowering, type, right->parts[i]);
        node_id here = compare_integers(lowering, a, i + 1 == count ? predicate : unsigned_predicate, b);
        truth = i ? add_select(lowering->graph, compare_integers(lowering, a, LLVMIntEQ, b), truth, here) : here;
    }
    return truth;
}
