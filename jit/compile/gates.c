/* Finds a function's gates, and by walking back from each use to its definition, the values that are live at them. */
#include "jit/compile/gates.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/compile/plan.h"

#include <stdlib.h>

enum { DISPATCH_CASES = 32 };
/* These keep the search and the gates' code in proportion to the function. One that needs more steps has no gates. */
enum { VALUE_LIMIT = 250, MEMBER_LIMIT = 64, GATE_LIMIT = 1 << 15, STEPS_PER_ARC = 400, SPARE_STEPS = 100000 };

struct search {
    LLVMValueRef function;
    const struct block_graph *graph;
    struct gate *gates;
    uint32_t *has_place; /* by block: it would get a gate if it could be reached and left */
    uint32_t *gate_at;   /* by block: its gate's index plus one, or 0 */
    uint32_t *is_tied;   /* by block: it leads to an instruction that needs this very frame */
    uint32_t *marks;     /* by block: `mark` if the value at hand is live as the block begins */
    uint32_t *stack;
    uint32_t mark;
    int64_t steps_left;
    LLVMValueRef *label_holders; /* instructions that may hold a label's address, or point to a table of them */
    struct name_map *label_numbers;
};

/* ---- Locals ---- */

bool calls_intrinsic(LLVMValueRef instruction, const char *names) {
    LLVMValueRef callee = LLVMIsAIntrinsicInst(instruction) ? LLVMGetCalledValue(instruction) : NULL;
    return callee && is_one_of(name_of(callee), names);
}

bool is_lifetime_marker(LLVMValueRef instruction) {
    return calls_intrinsic(instruction, "llvm.lifetime.*");
}

bool is_static_alloca(LLVMValueRef value) {
    LLVMValueRef count = LLVMIsAAllocaInst(value) ? LLVMIsAConstantInt(LLVMGetOperand(value, 0)) : NULL;
    return count && LLVMGetIntTypeWidth(LLVMTypeOf(count)) <= 64 &&
           !LLVMGetPreviousBasicBlock(LLVMGetInstructionParent(value));
}

bool is_variable(LLVMValueRef value) {
    if (!is_static_alloca(value) || LLVMConstIntGetZExtValue(LLVMGetOperand(value, 0)) != 1)
        return false;
    LLVMTypeRef type = LLVMGetAllocatedType(value);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    if (kind != LLVMPointerTypeKind && kind != LLVMFloatTypeKind && kind != LLVMDoubleTypeKind &&
        (kind != LLVMIntegerTypeKind || LLVMGetIntTypeWidth(type) > 64))
        return false;
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        LLVMValueRef moved = LLVMIsAStoreInst(user) ? LLVMGetOperand(user, 0) : LLVMIsALoadInst(user);
        if (moved ? moved == value || LLVMTypeOf(moved) != type || LLVMGetVolatile(user) || LLVMGetOrdering(user)
                  : !is_lifetime_marker(user))
            return false;
    }
    return true;
}

/* ---- What cannot pass a gate ---- */

static bool can_pass(LLVMTypeRef type) {
    switch (LLVMGetTypeKind(type)) {
    case LLVMIntegerTypeKind:
        return LLVMGetIntTypeWidth(type) <= 64 * MEMBER_LIMIT;
    case LLVMPointerTypeKind:
        return !LLVMGetPointerAddressSpace(type);
    case LLVMHalfTypeKind:
    case LLVMFloatTypeKind:
    case LLVMDoubleTypeKind:
    case LLVMX86_FP80TypeKind:
    case LLVMFP128TypeKind:
        return true;
    case LLVMVectorTypeKind:
        return LLVMGetVectorSize(type) <= MEMBER_LIMIT && can_pass(LLVMGetElementType(type));
    case LLVMArrayTypeKind: /* nested arrays would multiply the limit */
        return LLVMGetArrayLength2(type) <= MEMBER_LIMIT && !LLVMGetNumContainedTypes(LLVMGetElementType(type)) &&
               can_pass(LLVMGetElementType(type));
    case LLVMStructTypeKind:
        for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
            if (!can_pass(LLVMStructGetTypeAtIndex(type, i)))
                return false;
        return LLVMTypeIsSized(type);
    default:
        return false;
    }
}

static bool needs_own_frame(LLVMValueRef instruction) {
    return LLVMIsACallInst(instruction) &&
           (LLVMGetTailCallKind(instruction) == LLVMTailCallKindMustTail ||
            calls_intrinsic(instruction, "llvm.va_start* llvm.returnaddress* llvm.addressofreturnaddress* "
                                         "llvm.frameaddress* llvm.sponentry* llvm.stackaddress* llvm.stackprotector "
                                         "llvm.eh.dwarf.cfa llvm.eh.return* llvm.read_* llvm.write_register*"));
}

static bool mentions_label(LLVMValueRef constant) {
    if (LLVMIsAGlobalValue(constant) || LLVMIsABlockAddress(constant))
        return LLVMIsABlockAddress(constant) || is_label_table(constant);
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        if (mentions_label(LLVMGetOperand(constant, (unsigned)i)))
            return true;
    return false;
}

/* Returns false if the instruction may put a label's address in memory, or hand it to a callee. */
static bool note_label_user(struct search *search, LLVMValueRef user) {
    uint32_t count = (uint32_t)search->label_numbers->count;
    if (LLVMIsAIndirectBrInst(user) || LLVMIsAICmpInst(user))
        return true;
    search->label_holders[count] = user;
    name_map_add(search->label_numbers, (const char *)&search->label_holders[count], sizeof(LLVMValueRef), count);
    return !is_call(user) && !LLVMIsAStoreInst(user) && !LLVMIsAAtomicRMWInst(user) && !LLVMIsAAtomicCmpXchgInst(user);
}

/* A label's address leads into the old body, so none may reach a continuation. Returns false if one may be in memory.
 */
static bool find_label_holders(struct search *search) {
    FOR_EACH_INSTRUCTION (instruction, search->function) {
        for (int i = 0, count = LLVMGetNumOperands(instruction); i < count; i++) {
            LLVMValueRef operand = LLVMGetOperand(instruction, (unsigned)i);
            if (LLVMIsConstant(operand) && mentions_label(operand) && !note_label_user(search, instruction))
                return false;
        }
    }
    for (size_t i = 0; i < search->label_numbers->count; i++)
        FOR_EACH_USE (use, search->label_holders[i])
            if (!note_label_user(search, LLVMGetUser(use)))
                return false;
    return true;
}

static bool is_safe(const struct search *search, const struct gate *gate) {
    if (search->is_tied[gate->block] || BUFFER_COUNT(&gate->values, LLVMValueRef) > VALUE_LIMIT)
        return false;
    FOR_EACH (const LLVMValueRef, value, &gate->values)
        if (!can_pass(is_variable(*value) ? LLVMGetAllocatedType(*value) : LLVMTypeOf(*value)) ||
            number_of(search->label_numbers, *value) != NAME_ABSENT)
            return false;
    return true;
}

/* ---- Places ---- */

static bool is_landing_pad(LLVMBasicBlockRef block) {
    LLVMValueRef first = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(first))
        first = LLVMGetNextInstruction(first);
    return LLVMIsALandingPadInst(first);
}

/*
 * A depth-first search meets the heads of outer loops first. `order` gets the blocks as they are met, and `marks`
 * counts the successors that each has tried. Returns how many were met.
 */
static uint32_t find_loop_heads(struct search *search, uint32_t *order) {
    const struct block_graph *graph = search->graph;
    const struct neighbours *successors = &graph->successors;
    uint32_t *tried = search->marks, met_count = 1;
    tried[0] = 1;
    for (uint32_t depth = 1; depth;) {
        uint32_t block = search->stack[depth - 1], arc = successors->first[block] + tried[block]++ - 1;
        if (arc == successors->first[block + 1]) {
            tried[block] = UINT32_MAX;
            depth--;
            continue;
        }
        uint32_t next = successors->items[arc];
        search->has_place[next] |= tried[next] && tried[next] != UINT32_MAX;
        if (!tried[next])
            tried[search->stack[depth++] = order[met_count++] = next] = 1;
    }
    memset(tried, 0, graph->count * sizeof *tried);
    return met_count;
}

/* The cases of an interpreter are places for gates too. The head of its loop may hold the next label, and optimised
 * code can afford gates only in the cases that it takes to be rare. */
static void find_interpreter_cases(struct search *search) {
    const struct block_graph *graph = search->graph;
    for (uint32_t block = 0; block < graph->count; block++) {
        uint32_t case_count = graph->successors.first[block + 1] - graph->successors.first[block];
        if (case_count < DISPATCH_CASES && !LLVMIsAIndirectBrInst(LLVMGetBasicBlockTerminator(graph->blocks[block])))
            continue;
        spread_mark(graph->predecessors, block, ++search->mark, search->marks, search->stack);
        FOR_EACH_NEIGHBOUR (next, graph->successors, block)
            search->has_place[*next] |= search->marks[*next] == search->mark;
    }
}

static void list_gates(struct search *search, uint32_t *order, struct buffer *gates) {
    uint32_t count = find_loop_heads(search, order);
    find_interpreter_cases(search);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = order[i];
        bool has_gate = search->has_place[block] && !is_landing_pad(search->graph->blocks[block]) &&
                        BUFFER_COUNT(gates, struct gate) < GATE_LIMIT;
        if (has_gate)
            buffer_append(gates, &(struct gate){.block = block}, sizeof(struct gate));
        search->gate_at[block] = has_gate ? (uint32_t)BUFFER_COUNT(gates, struct gate) : 0;
    }
    search->gates = BUFFER_ITEMS(gates, struct gate);
}

/* ---- Live values ---- */

static void note_live(struct search *search, LLVMValueRef value, uint32_t block) {
    if (search->gate_at[block])
        buffer_append(&search->gates[search->gate_at[block] - 1].values, &value, sizeof(LLVMValueRef));
}

/* The value is needed in the block. The one that defines it is marked already, which ends the walk. */
static void walk_back(struct search *search, LLVMValueRef value, LLVMBasicBlockRef from) {
    uint32_t start = number_of(&search->graph->numbers, from), depth = search->marks[start] != search->mark;
    search->marks[search->stack[0] = start] = search->mark;
    while (depth) {
        uint32_t block = search->stack[--depth];
        note_live(search, value, block);
        FOR_EACH_NEIGHBOUR (previous, search->graph->predecessors, block) {
            search->steps_left--;
            if (search->marks[*previous] != search->mark)
                search->marks[search->stack[depth++] = *previous] = search->mark;
        }
    }
}

static void follow_uses(struct search *search, LLVMValueRef value, uint32_t defining_block) {
    search->marks[defining_block] = ++search->mark;
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        unsigned incoming_count = LLVMIsAPHINode(user) ? LLVMCountIncoming(user) : 0;
        if (!incoming_count && LLVMGetInstructionParent(user) != search->graph->blocks[defining_block])
            walk_back(search, value, LLVMGetInstructionParent(user));
        for (unsigned i = 0; i < incoming_count; i++) {
            search->steps_left--;
            if (LLVMGetOperandUse(user, i) == use) {
                walk_back(search, value, LLVMGetIncomingBlock(user, i));
                break;
            }
        }
    }
}

/* Returns the marker that starts the local's lifetime, or NULL unless there is exactly one. */
static LLVMValueRef only_start_of(LLVMValueRef alloca) {
    LLVMValueRef start = NULL;
    FOR_EACH_USE (use, alloca) {
        if (!calls_intrinsic(LLVMGetUser(use), "llvm.lifetime.start*"))
            continue;
        if (start)
            return NULL;
        start = LLVMGetUser(use);
    }
    return start;
}

/* Returns the block that starts the local's lifetime if every path to a use passes that start, and else the entry. */
static uint32_t block_of_birth(struct search *search, LLVMValueRef alloca) {
    LLVMValueRef start = only_start_of(alloca);
    uint32_t birth = start ? block_number_of(search->graph, start) : 0;
    if (!birth)
        return 0;
    search->marks[birth] = ++search->mark;
    FOR_EACH_USE (use, alloca) {
        uint32_t block = block_number_of(search->graph, LLVMGetUser(use));
        for (LLVMValueRef at = start; block == birth && at != LLVMGetUser(use);)
            if (!(at = LLVMGetNextInstruction(at)))
                return 0;
        spread_mark(search->graph->predecessors, block, search->mark, search->marks, search->stack);
    }
    return search->marks[0] == search->mark ? 0 : birth;
}

/* Each gate gets its values in the order of their definitions, whatever the order of their uses. */
static void find_live_values(struct search *search) {
    const struct block_graph *graph = search->graph;
    for (LLVMValueRef parameter = LLVMGetFirstParam(search->function); parameter;
         parameter = LLVMGetNextParam(parameter))
        follow_uses(search, parameter, 0);
    for (uint32_t i = 0; i < graph->count && search->steps_left >= 0; i++) {
        for (LLVMValueRef at = LLVMGetFirstInstruction(graph->blocks[i]); at; at = LLVMGetNextInstruction(at)) {
            if (search->gate_at[i] && LLVMIsAPHINode(at))
                note_live(search, at, i);
            if (search->steps_left >= 0)
                follow_uses(search, at, !i && is_static_alloca(at) ? block_of_birth(search, at) : i);
            if (needs_own_frame(at))
                spread_mark(graph->predecessors, i, true, search->is_tied, search->stack);
        }
    }
}

/* ---- The whole ---- */

/* Returns false if memory ran out. */
static bool search_function(struct search *search, struct buffer *gates) {
    bool may_have_gates = true, has_room = true;
    if (has_labels(search->function)) {
        if (!(search->label_holders = calloc(count_instructions(search->function) + 1, sizeof(LLVMValueRef))))
            return false;
        may_have_gates = find_label_holders(search);
    }
    find_live_values(search);
    struct gate *kept = search->gates;
    FOR_EACH (struct gate, gate, gates) {
        has_room &= !gate->values.failed;
        if (may_have_gates && search->steps_left >= 0 && is_safe(search, gate))
            *kept++ = *gate;
        else
            buffer_free(&gate->values);
    }
    gates->size = (size_t)(kept - search->gates) * sizeof *kept;
    return has_room && !search->label_numbers->failed;
}

bool gates_find(LLVMValueRef function, struct gates *out) {
    *out = (struct gates){.items = {0}};
    unsigned convention = LLVMGetFunctionCallConv(function);
    if ((convention != LLVMCCallConv && convention != LLVMFastCallConv) || has_attribute(function, "optnone"))
        return true;
    size_t count = block_graph_read(function, &out->graph) ? out->graph.count : 0;
    uint32_t *room = count ? calloc(6 * count, sizeof *room) : NULL;
    if (!room)
        return false;
    struct name_map label_numbers = {0};
    struct search search = {function,
                            &out->graph,
                            .has_place = room + 5 * count,
                            .gate_at = room,
                            .is_tied = room + count,
                            .marks = room + 2 * count,
                            .stack = room + 3 * count,
                            .label_numbers = &label_numbers,
                            .steps_left =
                                SPARE_STEPS + STEPS_PER_ARC * (int64_t)BUFFER_COUNT(&out->graph.arcs, struct arc)};
    list_gates(&search, room + 4 * count, &out->items);
    bool has_room = !out->items.failed && (!out->items.size || search_function(&search, &out->items));
    free(search.label_holders);
    name_map_free(&label_numbers);
    free(room);
    return has_room;
}

void gates_free(struct gates *gates) {
    FOR_EACH (struct gate, gate, &gates->items)
        buffer_free(&gate->values);
    buffer_free(&gates->items);
    block_graph_free(&gates->graph);
}
