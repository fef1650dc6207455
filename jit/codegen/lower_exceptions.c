/* Landing pads, and the tables that tell the personality routine what each of them catches. */
#include "jit/codegen/lowering.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/codegen/unwind.h"

uint32_t selector_of(struct lowering *lowering, LLVMValueRef type_info) {
    struct exception_tables *tables = &lowering->graph->exceptions;
    if (!LLVMIsAGlobalVariable(type_info) && !LLVMIsAConstantPointerNull(type_info))
        give_up(lowering, "an unknown form of exception type");
    uint32_t symbol = LLVMIsNull(type_info) ? NONE : symbol_of_global(lowering, type_info);
    for (uint32_t i = 0; i < tables->types.count; i++)
        if (tables->types.items[i] == symbol)
            return i + 1;
    PUSH(lowering->graph->arena, tables->types, symbol);
    return tables->types.count;
}

/* A filter is a list of types that ends in 0. Its selector is negative, and leads to the list. */
static int64_t selector_of_clause(struct lowering *lowering, LLVMValueRef clause) {
    if (LLVMGetTypeKind(LLVMTypeOf(clause)) != LLVMArrayTypeKind)
        return selector_of(lowering, clause);
    struct assembler *filters = &lowering->graph->exceptions.filters;
    int64_t selector = -1 - (int64_t)filters->bytes.count;
    for (unsigned i = 0; i < LLVMGetArrayLength2(LLVMTypeOf(clause)); i++)
        put_unsigned_leb(filters, selector_of(lowering, LLVMGetAggregateElement(clause, i)));
    put_unsigned_leb(filters, 0);
    return selector;
}

/* An action is a selector and the distance to the next action, or 0. Returns the first one's offset plus one, or 0 for
 * a pad that only cleans up. */
static uint32_t put_actions(struct lowering *lowering, LLVMValueRef pad) {
    struct assembler *actions = &lowering->graph->exceptions.actions;
    unsigned count = LLVMGetNumClauses(pad);
    uint32_t first = actions->bytes.count + 1;
    if (!count)
        return 0;
    for (unsigned i = 0, total = count + !!LLVMIsCleanup(pad); i < total; i++) {
        put_signed_leb(actions, i < count ? selector_of_clause(lowering, LLVMGetClause(pad, i)) : 0);
        put_signed_leb(actions, i + 1 < total);
    }
    return first;
}

static void note_personality(struct lowering *lowering) {
    LLVMValueRef personality = LLVMGetPersonalityFn(lowering->function);
    if (!LLVMIsAFunction(personality) ||
        !is_one_of(name_of(personality), "__gcc_personality_v0 __gxx_personality_v0 rust_eh_personality"))
        give_up(lowering, "an unknown personality");
    lowering->graph->exceptions.personality = symbol_of_global(lowering, personality);
}

void note_invoke(struct lowering *lowering, uint32_t edge, LLVMBasicBlockRef pad) {
    struct graph *graph = lowering->graph;
    if (!graph->exceptions.invokes.count)
        note_personality(lowering);
    uint32_t *action = pointer_map_find(&lowering->pad_actions, pad);
    if (!action) {
        LLVMValueRef instruction = LLVMGetFirstInstruction(pad);
        while (LLVMIsAPHINode(instruction))
            instruction = LLVMGetNextInstruction(instruction);
        if (!LLVMIsALandingPadInst(instruction))
            give_up(lowering, "a funclet");
        *(action = NEW_ARRAY(graph->arena, uint32_t, 1)) = put_actions(lowering, instruction);
        pointer_map_add(graph->arena, &lowering->pad_actions, pad, action);
    }
    PUSH(graph->arena, graph->exceptions.invokes,
         {graph->calls.items[graph->calls.count - 1], edge, .action = *action});
}

struct value *lower_landing_pad(struct lowering *lowering, LLVMValueRef instruction) {
    struct value *pair = new_value(lowering, type_of(lowering, instruction));
    if (pair->type->part_count != 2 || pair->type->parts[0].kind != TYPE_INTEGER ||
        pair->type->parts[1].kind != TYPE_INTEGER)
        give_up(lowering, "an unknown form of exception");
    pair->parts[0] = add_node(lowering->graph, (struct node){NODE_RESULT, .reg = RAX});
    pair->parts[1] = add_node(lowering->graph, (struct node){NODE_RESULT, .reg = RDX});
    return pair;
}
