/* Constants, and the symbols behind the globals among them. */
#include "jit/codegen/lowering.h"

#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

struct global {
    uint32_t symbol;
    bool is_near, is_thread_local;
};

/* ---- Symbols ---- */

static uint32_t add_symbol(struct unit_facts *facts, uint32_t link, const char *name) {
    char *copy = name ? memcpy(arena_allocate(facts->arena, strlen(name) + 1), name, strlen(name) + 1) : NULL;
    PUSH(facts->arena, facts->symbols, {link, copy, NONE});
    return facts->symbols.count - 1;
}

uint32_t symbol_of_library_call(struct lowering *lowering, const char *name) {
    struct unit_facts *facts = lowering->facts;
    for (uint32_t i = 0; i < facts->library_symbols.count; i++)
        if (same_text(facts->symbols.items[facts->library_symbols.items[i]].name, name))
            return facts->library_symbols.items[i];
    PUSH(facts->arena, facts->library_symbols,
         add_symbol(facts, facts->unit->bind_library_call(facts->unit->context, name), name));
    return facts->symbols.count - 1;
}

static const struct global *bind_global(struct lowering *lowering, LLVMValueRef source) {
    struct unit_facts *facts = lowering->facts;
    struct global *global = pointer_map_find(&facts->globals, source);
    if (global)
        return global;
    LLVMValueRef object = follow_aliases(source);
    struct codegen_binding binding = facts->unit->bind_global(facts->unit->context, source);
    bool is_by_name = binding.link == CODEGEN_NO_LINK;
    if (!LLVMIsAGlobalObject(object) || (is_by_name && (!LLVMIsAFunction(source) || !LLVMIsDeclaration(source))))
        give_up(lowering, "a global that cannot be imported");
    global = NEW_ARRAY(facts->arena, struct global, 1);
    *global =
        (struct global){add_symbol(facts, binding.link, is_by_name ? name_of(source) : NULL),
                        binding.is_near && !is_by_name, LLVMIsAGlobalVariable(object) && LLVMIsThreadLocal(object)};
    pointer_map_add(facts->arena, &facts->globals, source, global);
    return global;
}

uint32_t symbol_of_global(struct lowering *lowering, LLVMValueRef global) {
    return bind_global(lowering, global)->symbol;
}

/* ---- Labels ---- */

static uint32_t block_of_label(struct lowering *lowering, LLVMValueRef label) {
    if (!LLVMIsABlockAddress(label) || LLVMGetBlockAddressFunction(label) != lowering->function)
        give_up(lowering, "a table that has more than this function's labels");
    return block_index(lowering, LLVMGetBlockAddressBasicBlock(label));
}

static void add_label_words(struct lowering *lowering, LLVMValueRef constant) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    bool is_array = LLVMGetTypeKind(type) == LLVMArrayTypeKind;
    if (is_array || LLVMGetTypeKind(type) == LLVMStructTypeKind) {
        for (unsigned i = 0; i < (is_array ? LLVMGetArrayLength2(type) : LLVMCountStructElementTypes(type)); i++)
            add_label_words(lowering, LLVMGetAggregateElement(constant, i));
    } else {
        PUSH(lowering->graph->arena, lowering->graph->label_words,
             LLVMIsAConstantPointerNull(constant) ? NONE : block_of_label(lowering, constant));
    }
}

/* ---- Values ---- */

/* A table of labels belongs to one body, and moves with it. A thread-local variable's link is a function. */
static struct value *lower_global(struct lowering *lowering, const struct type *type, LLVMValueRef source) {
    struct graph *graph = lowering->graph;
    if (!pointer_map_find(&lowering->facts->globals, source) && is_label_table(source)) {
        node_id table = add_place(graph, AREA_LABEL_WORDS, 0, graph->label_words.count * (int64_t)sizeof(uint64_t));
        add_label_words(lowering, LLVMGetInitializer(source));
        return scalar(lowering, type, table);
    }
    const struct global *global = bind_global(lowering, source);
    if (global->is_thread_local)
        return call_symbol(lowering, global->symbol, type, NULL, 0);
    return scalar(lowering, type,
                  add_node(graph, (struct node){global->is_near ? NODE_PLACE : NODE_CELL,
                                                .target = {AREA_SYMBOL, global->symbol}}));
}

struct value *zero_of(struct lowering *lowering, const struct type *type) {
    struct value *value = new_value(lowering, type);
    for (uint32_t i = 0; i < type->part_count; i++)
        value->parts[i] = type->parts[i].kind == TYPE_INTEGER ? add_constant(lowering->graph, 0)
                                                              : add_xmm_constant(lowering->graph, 0, 0);
    return value;
}

/* The C API reads only 64 bits of an integer, but it can shift one. */
static uint64_t word_of(struct lowering *lowering, LLVMValueRef constant, uint32_t index) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    if (LLVMGetIntTypeWidth(type) <= 64)
        return index ? 0 : LLVMConstIntGetZExtValue(constant);
    constant = LLVMBuildLShr(lowering->facts->folder, constant, LLVMConstInt(type, 64 * index, false), "");
    return LLVMConstIntGetZExtValue(LLVMConstTrunc(constant, integer_type(lowering, 64)->source));
}

static struct value *lower_number(struct lowering *lowering, const struct type *type, LLVMValueRef constant) {
    struct value *value = new_value(lowering, type);
    if (type->kind == TYPE_INTEGER) {
        for (uint32_t i = 0; i < type->part_count; i++)
            value->parts[i] = add_constant(lowering->graph, word_of(lowering, constant, i));
        return value;
    }
    LLVMValueRef bits = LLVMConstBitCast(constant, integer_type(lowering, type->bits)->source);
    value->parts[0] = add_xmm_constant(lowering->graph, word_of(lowering, bits, 0), word_of(lowering, bits, 1));
    return value;
}

static struct value *lower_elements(struct lowering *lowering, const struct type *type, LLVMValueRef constant) {
    struct value *value = new_value(lowering, type);
    node_id lanes[PART_LIMIT], *parts = type->lane ? lanes : value->parts;
    for (uint32_t i = 0, count = 0; count < (type->lane ? type->lane_count : type->part_count); i++) {
        const struct value *element = value_of(lowering, LLVMGetAggregateElement(constant, i));
        memcpy(parts + count, element->parts, element->type->part_count * sizeof *parts);
        count += element->type->part_count;
    }
    return type->lane ? vector_of(lowering, type, lanes) : value;
}

static struct value *lower_by_kind(struct lowering *lowering, const struct type *type, LLVMValueRef constant) {
    switch (LLVMGetValueKind(constant)) {
    case LLVMConstantIntValueKind:
    case LLVMConstantFPValueKind:
        return (type->lane ? lower_elements : lower_number)(lowering, type, constant);
    case LLVMConstantPointerNullValueKind:
    case LLVMConstantAggregateZeroValueKind:
    case LLVMUndefValueValueKind:
    case LLVMPoisonValueValueKind:
        return zero_of(lowering, type);
    case LLVMConstantArrayValueKind:
    case LLVMConstantStructValueKind:
    case LLVMConstantVectorValueKind:
    case LLVMConstantDataArrayValueKind:
    case LLVMConstantDataVectorValueKind:
        return lower_elements(lowering, type, constant);
    case LLVMFunctionValueKind:
    case LLVMGlobalVariableValueKind:
    case LLVMGlobalAliasValueKind:
    case LLVMGlobalIFuncValueKind:
        return lower_global(lowering, type, constant);
    case LLVMBlockAddressValueKind:
        return scalar(lowering, type,
                      add_place(lowering->graph, AREA_LABEL,
                                address_label(lowering->graph, block_of_label(lowering, constant)), 0));
    case LLVMConstantExprValueKind:
        if (type->lane)
            give_up(lowering, "a constant expression on vectors");
        return lower_operation(lowering, constant, LLVMGetConstOpcode(constant));
    default:
        give_up(lowering, "an unknown kind of constant");
    }
}

/* A value that takes code to form is formed again at each use, since its block may not dominate the next one. */
struct value *lower_constant(struct lowering *lowering, LLVMValueRef constant) {
    struct value *value = lower_by_kind(lowering, type_of(lowering, constant), constant);
    for (uint32_t i = 0; i < value->type->part_count; i++)
        if (!is_constant_node(node_at(lowering->graph, value->parts[i])))
            return value;
    define(lowering, constant, value);
    return value;
}
