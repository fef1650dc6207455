/*
 * Chooses which calls in a batch's loops need a guard (see guards.h), and builds the guards before the optimiser runs.
 * Each call of a member gets one, with two savings: a plain loop reads the flag once, before it starts, and a small C++
 * accessor usually gets no guard.
 */
#include "jit/compile/guards.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/cycles.h"
#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/compile/fences.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>

/* The most blocks in a plain loop, and the most instructions in an accessor. */
enum { PLAIN_LOOP_LIMIT = 4, ACCESSOR_LIMIT = 50 };

struct guard {
    LLVMValueRef call;
    LLVMValueRef place; /* before which the flag is read */
};

struct guarder {
    LLVMModuleRef module;
    LLVMContextRef context;
    LLVMBuilderRef builder;
    struct buffer functions; /* of the members, in their order */
    struct name_map numbers; /* each function's index in `functions` */
    const struct plan *plan;
    uint8_t *traits; /* of each member; 0 until they are needed */
    bool has_failed;
};

/* ---- What a call may inline ---- */

/* The member that a call reaches, or most often did; or NAME_ABSENT. */
static uint32_t member_called_by(const struct guarder *guarder, LLVMValueRef call) {
    LLVMValueRef callee = is_indirect_call(call) ? likeliest_target(call) : direct_callee(call);
    return callee ? number_of(&guarder->numbers, callee) : NAME_ABSENT;
}

static LLVMValueRef function_at(const struct guarder *guarder, uint32_t number) {
    return BUFFER_ITEMS(&guarder->functions, LLVMValueRef)[number];
}

/* Inlining would turn a cycle of tail calls into a loop with no guard, so those stay jumps through the table. */
static void keep_tail_call_cycles(struct guarder *guarder) {
    struct buffer arcs = {0}, calls = {0};
    uint32_t count = (uint32_t)BUFFER_COUNT(&guarder->functions, LLVMValueRef);
    for (uint32_t from = 0; from < count; from++) {
        FOR_EACH_INSTRUCTION (call, function_at(guarder, from)) {
            struct arc arc = {from, is_tail_call(call) ? member_called_by(guarder, call) : NAME_ABSENT};
            if (arc.to == NAME_ABSENT)
                continue;
            buffer_append(&arcs, &arc, sizeof arc);
            buffer_append(&calls, &call, sizeof(LLVMValueRef));
        }
    }
    uint32_t *components = calls.failed ? NULL : find_components(count, &arcs);
    for (size_t i = 0; components && i < BUFFER_COUNT(&arcs, struct arc); i++) {
        struct arc arc = BUFFER_ITEMS(&arcs, struct arc)[i];
        if (components[arc.from] != components[arc.to])
            continue;
        keep_as_call(BUFFER_ITEMS(&calls, LLVMValueRef)[i]);
        forget_targets(BUFFER_ITEMS(&calls, LLVMValueRef)[i]);
    }
    guarder->has_failed |= !components;
    free(components);
    buffer_free(&arcs);
    buffer_free(&calls);
}

/* ---- Plain loops ---- */

/* Whether another thread could see the instruction run, or stop a loop through it. */
static bool is_synchronised(LLVMValueRef instruction) {
    if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction))
        return LLVMGetVolatile(instruction) || LLVMGetOrdering(instruction);
    return LLVMIsAAtomicRMWInst(instruction) || LLVMIsAAtomicCmpXchgInst(instruction) || LLVMIsAFenceInst(instruction);
}

/* A loop with no inner branches and one exit. */
struct ring {
    LLVMBasicBlockRef blocks[PLAIN_LOOP_LIMIT];
    unsigned count;
    LLVMValueRef exit;
};

static bool is_in_ring(const struct ring *ring, LLVMBasicBlockRef block) {
    for (unsigned i = 0; i < ring->count; i++)
        if (ring->blocks[i] == block)
            return true;
    return false;
}

/* Follows branches from the block, and takes the successor `side` of the one that is conditional. */
static bool find_ring(LLVMBasicBlockRef block, unsigned side, struct ring *ring) {
    for (*ring = (struct ring){.count = 0}; ring->count < PLAIN_LOOP_LIMIT;) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(ring->blocks[ring->count++] = block);
        if (!LLVMIsABranchInst(end) || (LLVMIsConditional(end) && ring->exit))
            return false;
        ring->exit = LLVMIsConditional(end) ? end : ring->exit;
        if ((block = LLVMGetSuccessor(end, LLVMIsConditional(end) ? side : 0)) == ring->blocks[0])
            return ring->exit && !is_in_ring(ring, LLVMGetSuccessor(ring->exit, !side));
    }
    return false;
}

static bool is_invariant(const struct ring *ring, LLVMValueRef value) {
    return !LLVMIsAInstruction(value) || !is_in_ring(ring, LLVMGetInstructionParent(value));
}

/* If the value is an induction variable with a constant step, returns the block that gives its first value. */
static LLVMBasicBlockRef start_of_counter(const struct ring *ring, LLVMValueRef value) {
    while (LLVMIsASExtInst(value) || LLVMIsAZExtInst(value))
        value = LLVMGetOperand(value, 0);
    LLVMValueRef phi = LLVMIsAPHINode(LLVMIsABinaryOperator(value) ? LLVMGetOperand(value, 0) : value);
    if (!phi || is_invariant(ring, phi) || LLVMCountIncoming(phi) != 2)
        return NULL;
    unsigned inside = is_in_ring(ring, LLVMGetIncomingBlock(phi, 1));
    LLVMValueRef sum = LLVMGetIncomingValue(phi, inside);
    bool counts = LLVMGetInstructionOpcode(sum) == LLVMAdd && LLVMGetOperand(sum, 0) == phi &&
                  LLVMIsAConstantInt(LLVMGetOperand(sum, 1)) && (value == phi || value == sum);
    return counts && !is_in_ring(ring, LLVMGetIncomingBlock(phi, !inside)) ? LLVMGetIncomingBlock(phi, !inside) : NULL;
}

/* Returns the branch into the call's loop if that is plain: it only computes, and its trip count is fixed on entry. One
 * test of the flag then covers the whole loop, which can still be vectorised. */
static LLVMValueRef entry_of_plain_loop(const struct guarder *guarder, LLVMValueRef call) {
    struct ring ring;
    if (!find_ring(LLVMGetInstructionParent(call), 0, &ring) && !find_ring(LLVMGetInstructionParent(call), 1, &ring))
        return NULL;
    LLVMValueRef test = LLVMIsAICmpInst(LLVMGetCondition(ring.exit));
    LLVMBasicBlockRef start =
        test && is_invariant(&ring, LLVMGetOperand(test, 1)) ? start_of_counter(&ring, LLVMGetOperand(test, 0)) : NULL;
    unsigned entries = 0;
    for (unsigned i = 0; start && i < ring.count; i++) {
        FOR_EACH_USE (use, LLVMBasicBlockAsValue(ring.blocks[i]))
            entries++;
        for (LLVMValueRef at = LLVMGetFirstInstruction(ring.blocks[i]); at; at = LLVMGetNextInstruction(at))
            if (is_synchronised(at) ||
                (is_call(at) && !LLVMIsAIntrinsicInst(at) && member_called_by(guarder, at) == NAME_ABSENT))
                return NULL;
    }
    return start && entries == ring.count + 1 ? LLVMIsABranchInst(LLVMGetBasicBlockTerminator(start)) : NULL;
}

/* ---- Choosing ---- */

/* Small C++ accessors get no guard, whose call would keep iterators in memory. An eager load inlines them as well. */
static bool is_accessor(const struct guarder *guarder, uint32_t number) {
    struct member member = BUFFER_ITEMS(&guarder->plan->members, struct member)[number];
    LLVMValueRef function = function_at(guarder, number);
    LLVMLinkage linkage = LLVMGetLinkage(member.source->ir->globals[member.link]);
    return member.source->ir->header->flags & SNAPSHOT_IS_LAZY &&
           (linkage == LLVMLinkOnceODRLinkage || linkage == LLVMWeakODRLinkage) && LLVMCountParams(function) &&
           LLVMGetTypeKind(LLVMTypeOf(LLVMGetFirstParam(function))) == LLVMPointerTypeKind &&
           count_instructions(function) <= ACCESSOR_LIMIT;
}

/* A function's traits include those of the members that it may inline. MAY_WAIT means that it synchronises, or calls
 * unknown code; a loop without that cannot be waiting for another thread, and is expected to end. */
enum { IS_KNOWN = 1, MAY_WAIT = 2, HAS_PROGRAM_CODE = 4 /* which is not the C++ library's */ };

static unsigned traits_of_member(const struct guarder *guarder, uint32_t number);

static unsigned traits_of(const struct guarder *guarder, LLVMValueRef instruction) {
    if (!is_call(instruction) || LLVMIsAIntrinsicInst(instruction))
        return is_synchronised(instruction) ? MAY_WAIT : 0;
    uint32_t member = member_called_by(guarder, instruction);
    if (member != NAME_ABSENT)
        return traits_of_member(guarder, member);
    LLVMValueRef callee = direct_callee(instruction);
    return callee && (has_attribute(callee, "noreturn") || has_attribute(callee, "willreturn")) ? 0 : MAY_WAIT;
}

static unsigned traits_of_member(const struct guarder *guarder, uint32_t number) {
    if (guarder->traits[number])
        return guarder->traits[number];
    struct member member = BUFFER_ITEMS(&guarder->plan->members, struct member)[number];
    const char *name = name_of(member.source->ir->globals[member.link]);
    bool is_standard = is_one_of(name, "_ZSt* _ZNS* _ZNKS* _ZN9__gnu_cxx* _ZNK9__gnu_cxx*");
    unsigned traits = IS_KNOWN | (is_standard ? 0 : HAS_PROGRAM_CODE);
    guarder->traits[number] = IS_KNOWN | MAY_WAIT | HAS_PROGRAM_CODE; /* what a recursive call sees */
    FOR_EACH_INSTRUCTION (instruction, function_at(guarder, number))
        traits |= traits_of(guarder, instruction);
    return guarder->traits[number] = (uint8_t)traits;
}

/* One strongly connected component of a function's blocks: a loop with all that are nested in it. */
struct nest {
    bool is_loop, has_exit, is_synchronised, may_wait;
};

static void survey_nests(const struct guarder *guarder, const struct flow *flow, const struct buffer *arcs,
                         const uint32_t *components, struct nest *nests) {
    FOR_EACH (const struct arc, arc, arcs) {
        struct nest *nest = &nests[components[arc->from]];
        nest->is_loop |= components[arc->to] == components[arc->from];
        nest->has_exit |= components[arc->to] != components[arc->from] &&
                          !LLVMIsAInvokeInst(LLVMGetBasicBlockTerminator(flow->blocks[arc->from]));
    }
    for (uint32_t i = 0; i < flow->count; i++) {
        struct nest *nest = &nests[components[i]];
        for (LLVMValueRef at = LLVMGetFirstInstruction(flow->blocks[i]); nest->is_loop && at;
             at = LLVMGetNextInstruction(at)) {
            nest->is_synchronised |= is_synchronised(at);
            nest->may_wait |= traits_of(guarder, at) & MAY_WAIT;
        }
    }
}

/* Goes from the last call to the first, so that splitting the block moves each instruction once. */
static void choose_in_block(const struct guarder *guarder, LLVMBasicBlockRef block, struct nest nest,
                            struct buffer *guards) {
    for (LLVMValueRef call = LLVMGetLastInstruction(block); call; call = LLVMGetPreviousInstruction(call)) {
        uint32_t callee = is_call(call) ? member_called_by(guarder, call) : NAME_ABSENT;
        if (callee == NAME_ABSENT || has_attribute(function_at(guarder, callee), "noinline")) {
            if (is_indirect_call(call)) /* the optimiser might find its target, and inline that with no guard */
                keep_as_call(call);
        } else if (!nest.has_exit || nest.is_synchronised || !is_accessor(guarder, callee) ||
                   (nest.may_wait && traits_of_member(guarder, callee) & HAS_PROGRAM_CODE)) {
            LLVMValueRef entry = entry_of_plain_loop(guarder, call);
            buffer_append(guards, &(struct guard){call, entry ? entry : call}, sizeof(struct guard));
        }
    }
}

static void choose_guards(struct guarder *guarder, LLVMValueRef function, struct buffer *guards) {
    struct buffer arcs = {0};
    struct flow flow;
    struct nest *nests = flow_read(function, &flow) ? calloc(flow.count + 1, sizeof *nests) : NULL;
    for (uint32_t i = 0; nests && i < flow.count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow.blocks[i]);
        for (unsigned j = 0; j < LLVMGetNumSuccessors(end); j++)
            buffer_append(&arcs, &(struct arc){i, number_of(&flow.numbers, LLVMGetSuccessor(end, j))},
                          sizeof(struct arc));
    }
    uint32_t *components = nests ? find_components(flow.count, &arcs) : NULL;
    if (components)
        survey_nests(guarder, &flow, &arcs, components, nests);
    for (uint32_t i = 0; components && i < flow.count; i++)
        if (nests[components[i]].is_loop)
            choose_in_block(guarder, flow.blocks[i], nests[components[i]], guards);
    guarder->has_failed |= !components || guards->failed;
    free(components);
    free(nests);
    flow_free(&flow);
    buffer_free(&arcs);
}

/* ---- Building ---- */

/* The calls of one plain loop share a load, so that the optimiser makes two versions of the loop and no more. */
static LLVMValueRef read_flag(const struct guarder *guarder, LLVMValueRef place) {
    LLVMTypeRef byte = LLVMInt8TypeInContext(guarder->context);
    LLVMValueRef flag = counts_symbol(guarder->module), last = LLVMGetPreviousInstruction(place);
    if (last && LLVMIsAICmpInst(last) && LLVMIsALoadInst(LLVMGetOperand(last, 0)) &&
        LLVMGetOperand(LLVMGetOperand(last, 0), 0) == flag)
        return last;
    LLVMPositionBuilderBefore(guarder->builder, place);
    LLVMValueRef value = LLVMBuildLoad2(guarder->builder, byte, flag, "");
    LLVMSetVolatile(value, true);
    return LLVMBuildICmp(guarder->builder, LLVMIntNE, value, LLVMConstNull(byte), "");
}

/* Copies the call. The callee passes through empty assembly, so that no pass can inline the copy or merge the two. */
static LLVMValueRef build_table_call(const struct guarder *guarder, LLVMValueRef call) {
    LLVMValueRef copy = LLVMInstructionClone(call);
    LLVMValueRef hidden = build_empty_assembly(guarder->builder, guarder->context, LLVMGetCalledValue(call), "=r,0");
    LLVMSetOperand(copy, (unsigned)LLVMGetNumOperands(copy) - 1, hidden);
    forget_targets(copy);
    LLVMInsertIntoBuilder(guarder->builder, copy);
    return copy;
}

/* Joins two invokes, which are in the blocks `sides`, at `join`, the block from which the first was moved. */
static void join_invokes(const struct guarder *guarder, LLVMValueRef calls[2], LLVMBasicBlockRef sides[2],
                         LLVMBasicBlockRef join) {
    LLVMPositionBuilderAtEnd(guarder->builder, join);
    LLVMBuildBr(guarder->builder, LLVMGetNormalDest(calls[0]));
    LLVMSetNormalDest(calls[0], join);
    LLVMSetNormalDest(calls[1], join);
    for (LLVMValueRef phi = LLVMGetFirstInstruction(LLVMGetUnwindDest(calls[0])); LLVMIsAPHINode(phi);
         phi = LLVMGetNextInstruction(phi)) {
        phi = redirect_phi(guarder->builder, phi, join, sides[0]);
        LLVMAddIncoming(phi, &(LLVMValueRef){incoming_value(phi, sides[0])}, &sides[1], 1);
    }
}

static void build_guard(const struct guarder *guarder, struct guard guard) {
    LLVMBuilderRef builder = guarder->builder;
    LLVMValueRef is_stale = read_flag(guarder, guard.place), calls[2] = {guard.call};
    LLVMBasicBlockRef join = split_block(builder, guard.call);
    LLVMBasicBlockRef sides[] = {LLVMInsertBasicBlockInContext(guarder->context, join, ""),
                                 LLVMInsertBasicBlockInContext(guarder->context, join, "")};
    weigh_as_never_taken(LLVMBuildCondBr(builder, is_stale, sides[1], sides[0]));
    for (int side = 0; side < 2; side++) {
        LLVMPositionBuilderAtEnd(builder, sides[side]);
        if (side)
            calls[side] = build_table_call(guarder, guard.call);
        else
            move_to_builder(builder, guard.call);
        if (LLVMIsACallInst(guard.call))
            LLVMBuildBr(builder, join);
    }
    if (LLVMIsAInvokeInst(guard.call))
        join_invokes(guarder, calls, sides, join);
    if (!LLVMGetFirstUse(guard.call))
        return;
    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(join));
    LLVMValueRef result = LLVMBuildPhi(builder, LLVMTypeOf(guard.call), "");
    LLVMReplaceAllUsesWith(guard.call, result);
    LLVMAddIncoming(result, calls, sides, 2);
}

bool guard_loops(const struct plan *plan, bool *is_guarded) {
    LLVMModuleRef module = plan->units.sources->batch.module;
    struct guarder guarder = {module, LLVMGetModuleContext(module), .plan = plan};
    struct buffer guards = {0};
    FOR_EACH (const struct member, member, &plan->members)
        buffer_append(&guarder.functions, &member->source->batch.copies[member->link], sizeof(LLVMValueRef));
    number_pointers(&guarder.numbers, guarder.functions.bytes, BUFFER_COUNT(&guarder.functions, LLVMValueRef));
    keep_tail_call_cycles(&guarder);
    guarder.traits = calloc(BUFFER_COUNT(&guarder.functions, LLVMValueRef) + 1, sizeof *guarder.traits);
    guarder.has_failed |= !guarder.traits;
    FOR_EACH (const LLVMValueRef, function, &guarder.functions)
        if (guarder.traits)
            choose_guards(&guarder, *function, &guards);
    free(guarder.traits);
    guarder.builder = LLVMCreateBuilderInContext(guarder.context);
    FOR_EACH (const struct guard, guard, &guards)
        build_guard(&guarder, *guard);
    LLVMDisposeBuilder(guarder.builder);
    *is_guarded = guards.size;
    bool is_whole = !guarder.has_failed && !guarder.functions.failed && !guarder.numbers.failed;
    buffer_free(&guards);
    buffer_free(&guarder.functions);
    name_map_free(&guarder.numbers);
    return is_whole;
}
