/*
 * A continuation has all of its function's blocks, behind a new entry block that loads the gate's values and jumps to
 * the gate's block. What came before the loop is then unreachable, and LLVM deletes it. The rest of this file makes up
 * for the old frame, which holds the locals and lies above the continuation's own.
 */
#include "jit/compile/continuation.h"

#include "aotc/embed/blocks.h"
#include "aotc/ir/ir.h"
#include "jit/compile/counting.h"
#include "jit/compile/fences.h"
#include "jit/compile/handover.h"
#include "jit/compile/lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rewrite {
    const struct block_graph *graph;
    const struct gate *gate;
    LLVMContextRef context;
    LLVMBuilderRef builder;
    LLVMValueRef continuation;
    LLVMValueRef jump;      /* at the end of the new entry block */
    uint32_t *is_reachable; /* by block, from the gate */
    bool has_failed;
};

static LLVMBasicBlockRef head_of(const struct rewrite *rewrite) {
    return rewrite->graph->blocks[rewrite->gate->block];
}

/* ---- The function ---- */

static LLVMValueRef declare(LLVMValueRef function, uint32_t link, bool *has_failed) {
    char name[sizeof LINK_PREFIX + sizeof CONTINUATION_SUFFIX + 10];
    snprintf(name, sizeof name, LINK_PREFIX "%u" CONTINUATION_SUFFIX, link);
    LLVMValueRef continuation = LLVMAddFunction(LLVMGetGlobalParent(function), name, continuation_type(function));
    struct buffer room = {0};
    copy_attributes_at(function, continuation, LLVMAttributeFunctionIndex, &room);
    *has_failed |= room.failed;
    buffer_free(&room);
    /* These speak of the arguments, or of a whole call. */
    static const char *const untrue[] = {"memory", "allocsize", "allockind"};
    for (size_t i = 0; i < COUNT_OF(untrue); i++)
        remove_attribute(continuation, untrue[i]);
    adopt_convention(function, continuation);
    LLVMSetLinkage(continuation, LLVMGetLinkage(function));
    LLVMSetVisibility(continuation, LLVMHiddenVisibility);
    return continuation;
}

static void move_body(const struct rewrite *rewrite, LLVMValueRef function) {
    move_blocks(function, rewrite->continuation);
    move_subprogram(function, rewrite->continuation);
    FOR_EACH_BLOCK (block, rewrite->continuation) {
        FOR_EACH_USE (use, LLVMBasicBlockAsValue(block)) {
            LLVMValueRef label = LLVMIsABlockAddress(LLVMGetUser(use));
            if (label && LLVMGetBlockAddressFunction(label) == function)
                LLVMReplaceAllUsesWith(label, LLVMBlockAddress(rewrite->continuation, block));
        }
    }
    if (LLVMHasPersonalityFn(function))
        LLVMSetPersonalityFn(rewrite->continuation, LLVMGetPersonalityFn(function));
    LLVMSetPersonalityFn(function, NULL);
    LLVMGlobalClearMetadata(function);
    LLVMSetLinkage(function, LLVMExternalLinkage);
}

/* The old code called the latest version of each callee, and only loops have guards (guards.h) that keep that so. */
static void keep_calls_outside_loops(struct rewrite *rewrite) {
    const struct block_graph *graph = rewrite->graph;
    uint32_t *components = find_components(graph->count, &graph->arcs);
    rewrite->has_failed |= !components;
    for (uint32_t i = 0; components && i < graph->count; i++) {
        bool is_in_loop = false;
        FOR_EACH_NEIGHBOUR (next, graph->successors, i)
            is_in_loop |= components[*next] == components[i];
        for (LLVMValueRef at = LLVMGetFirstInstruction(graph->blocks[i]); at && !is_in_loop;
             at = LLVMGetNextInstruction(at))
            if (is_call(at) && !LLVMIsAIntrinsicInst(at))
                keep_as_call(at);
    }
    free(components);
}

/* ---- Locals ---- */

static void erase_lifetime_markers(LLVMValueRef local) {
    for (LLVMUseRef use = LLVMGetFirstUse(local), next; use; use = next) {
        next = LLVMGetNextUse(use);
        if (is_lifetime_marker(LLVMGetUser(use)))
            LLVMInstructionEraseFromParent(LLVMGetUser(use));
    }
}

static void attach_number(const struct rewrite *rewrite, LLVMValueRef load, const char *kind, uint64_t number) {
    LLVMMetadataRef value = LLVMValueAsMetadata(LLVMConstInt(LLVMInt64TypeInContext(rewrite->context), number, false));
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(rewrite->context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(rewrite->context, LLVMMDNodeInContext2(rewrite->context, &value, 1)));
}

/* A local of the old frame keeps its address. */
static void adopt_local(const struct rewrite *rewrite, LLVMValueRef alloca, LLVMValueRef address) {
    erase_lifetime_markers(alloca);
    attach_number(rewrite, address, "align", LLVMGetAlignment(alloca));
    LLVMReplaceAllUsesWith(alloca, address);
}

/* Restoring a stack pointer that the old frame saved would free this frame, so each restore stops at its end. */
static void limit_stack_restores(const struct rewrite *rewrite) {
    LLVMBuilderRef builder = rewrite->builder;
    LLVMValueRef limit = NULL;
    FOR_EACH_INSTRUCTION (restore, rewrite->continuation) {
        if (!calls_intrinsic(restore, "llvm.stackrestore*"))
            continue;
        LLVMValueRef saved = LLVMGetOperand(restore, 0);
        if (!limit) {
            LLVMTypeRef pointer = LLVMTypeOf(saved);
            unsigned id = LLVMLookupIntrinsicID("llvm.stacksave", strlen("llvm.stacksave"));
            LLVMValueRef save =
                LLVMGetIntrinsicDeclaration(LLVMGetGlobalParent(rewrite->continuation), id, &pointer, 1);
            LLVMPositionBuilderBefore(builder, rewrite->jump);
            limit = LLVMBuildCall2(builder, LLVMGlobalGetValueType(save), save, NULL, 0, "");
        }
        LLVMPositionBuilderBefore(builder, restore);
        LLVMValueRef is_own = LLVMBuildICmp(builder, LLVMIntULT, saved, limit, "");
        LLVMSetOperand(restore, 0, LLVMBuildSelect(builder, is_own, saved, limit, ""));
    }
}

/* ---- Values that an outer loop defines again ---- */

/* Returns the instruction before which the value can first be used. An invoke gets a block of its own for that. */
static LLVMValueRef place_after(const struct rewrite *rewrite, LLVMValueRef value) {
    if (!LLVMIsAInvokeInst(value)) {
        do
            value = LLVMGetNextInstruction(value);
        while (LLVMIsAPHINode(value) || LLVMIsALandingPadInst(value));
        return value;
    }
    LLVMBasicBlockRef next = LLVMGetNormalDest(value);
    LLVMBasicBlockRef edge = LLVMAppendBasicBlockInContext(rewrite->context, rewrite->continuation, "");
    LLVMSetNormalDest(value, edge);
    for (LLVMValueRef phi = LLVMGetFirstInstruction(next); LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
        phi = redirect_phi(rewrite->builder, phi, LLVMGetInstructionParent(value), edge);
    LLVMPositionBuilderAtEnd(rewrite->builder, edge);
    return LLVMBuildBr(rewrite->builder, next);
}

/* Has the user read the value from the variable. A phi reads at the end of a predecessor, once for all its edges. */
static void reload(const struct rewrite *rewrite, LLVMValueRef user, LLVMValueRef value, LLVMValueRef variable) {
    for (unsigned i = 0, count = (unsigned)LLVMGetNumOperands(user); i < count; i++) {
        if (LLVMGetOperand(user, i) != value)
            continue;
        LLVMBasicBlockRef from = LLVMIsAPHINode(user) ? LLVMGetIncomingBlock(user, i) : NULL;
        LLVMPositionBuilderBefore(rewrite->builder, from ? LLVMGetBasicBlockTerminator(from) : user);
        LLVMValueRef load = LLVMBuildLoad2(rewrite->builder, LLVMTypeOf(value), variable, "");
        for (unsigned j = i; j < count; j++)
            if (LLVMGetOperand(user, j) == value && (!from || LLVMGetIncomingBlock(user, j) == from))
                LLVMSetOperand(user, j, load);
    }
}

/* The value now has two definitions, the gate's and its own. A variable joins them, and LLVM makes the phis. */
static void demote(const struct rewrite *rewrite, LLVMValueRef value, LLVMValueRef variable) {
    LLVMPositionBuilderBefore(rewrite->builder, place_after(rewrite, value));
    LLVMValueRef store = LLVMBuildStore(rewrite->builder, LLVMGetPoison(LLVMTypeOf(value)), variable);
    while (LLVMGetFirstUse(value))
        reload(rewrite, LLVMGetUser(LLVMGetFirstUse(value)), value, variable);
    LLVMSetOperand(store, 0, value);
}

/* ---- The entry ---- */

/* A value that needs a variable. The store that gives it the gate's value also holds on to it, as phis are rebuilt. */
static void mark_for_demotion(const struct rewrite *rewrite, LLVMValueRef value, LLVMValueRef received,
                              struct buffer *holders) {
    LLVMValueRef variable = LLVMBuildAlloca(rewrite->builder, LLVMTypeOf(value), "");
    LLVMBuildStore(rewrite->builder, received, variable);
    LLVMValueRef holder = LLVMBuildStore(rewrite->builder, value, variable);
    buffer_append(holders, &holder, sizeof(LLVMValueRef));
}

static void receive(const struct rewrite *rewrite, struct handover *handover, LLVMValueRef value,
                    struct buffer *holders) {
    bool is_by_contents = is_variable(value);
    LLVMValueRef received = handover_load(handover, is_by_contents ? LLVMGetAllocatedType(value) : LLVMTypeOf(value));
    uint32_t block = LLVMIsAInstruction(value) ? block_number_of(rewrite->graph, value) : 0;
    if (is_by_contents) {
        erase_lifetime_markers(value);
        LLVMBuildStore(rewrite->builder, received, value);
    } else if (is_static_alloca(value)) {
        adopt_local(rewrite, value, received);
    } else if (block == rewrite->gate->block) {
        LLVMAddIncoming(value, &received, &(LLVMBasicBlockRef){LLVMGetInstructionParent(rewrite->jump)}, 1);
    } else {
        erase_lifetime_markers(value);
        if (rewrite->is_reachable[block])
            mark_for_demotion(rewrite, value, received, holders);
        else
            LLVMReplaceAllUsesWith(value, received);
    }
}

static bool comes_before_loop(const struct rewrite *rewrite, LLVMBasicBlockRef block) {
    uint32_t number = number_of(&rewrite->graph->numbers, block);
    return number != NAME_ABSENT && !rewrite->is_reachable[number];
}

/* Takes away the old ways into the loop, so that guards.c sees a loop with one entry. */
static void cut_old_entries(const struct rewrite *rewrite) {
    LLVMBuilderRef builder = rewrite->builder;
    LLVMBasicBlockRef head = head_of(rewrite);
    LLVMBasicBlockRef nowhere = LLVMAppendBasicBlockInContext(rewrite->context, rewrite->continuation, "");
    LLVMPositionBuilderAtEnd(builder, nowhere);
    LLVMBuildUnreachable(builder);
    FOR_EACH_NEIGHBOUR (previous, rewrite->graph->predecessors, rewrite->gate->block) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(rewrite->graph->blocks[*previous]);
        for (unsigned i = 0; !rewrite->is_reachable[*previous] && i < LLVMGetNumSuccessors(end); i++)
            if (LLVMGetSuccessor(end, i) == head)
                LLVMSetSuccessor(end, i, nowhere);
    }
    for (LLVMValueRef phi = LLVMGetFirstInstruction(head), next; LLVMIsAPHINode(phi); phi = next) {
        next = LLVMGetNextInstruction(phi);
        LLVMPositionBuilderBefore(builder, phi);
        LLVMValueRef copy = LLVMBuildPhi(builder, LLVMTypeOf(phi), "");
        for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
            LLVMBasicBlockRef from = LLVMGetIncomingBlock(phi, i);
            if (!comes_before_loop(rewrite, from))
                LLVMAddIncoming(copy, &(LLVMValueRef){LLVMGetIncomingValue(phi, i)}, &from, 1);
        }
        LLVMReplaceAllUsesWith(phi, copy);
        LLVMInstructionEraseFromParent(phi);
    }
}

/* The new block comes last at first, so that is_static_alloca() still knows the old entry block. */
static void build_entry(struct rewrite *rewrite) {
    LLVMBuilderRef builder = rewrite->builder;
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(rewrite->context, rewrite->continuation, "");
    LLVMPositionBuilderAtEnd(builder, entry);
    rewrite->jump = LLVMBuildBr(builder, head_of(rewrite));
    LLVMPositionBuilderBefore(builder, rewrite->jump);
    struct handover handover = {builder, LLVMGetFirstParam(rewrite->continuation), 0};
    struct buffer holders = {0};
    FOR_EACH (const LLVMValueRef, value, &rewrite->gate->values)
        receive(rewrite, &handover, *value, &holders);
    FOR_EACH (const LLVMValueRef, holder, &holders) {
        LLVMValueRef value = LLVMGetOperand(*holder, 0), variable = LLVMGetOperand(*holder, 1);
        LLVMInstructionEraseFromParent(*holder);
        demote(rewrite, value, variable);
    }
    rewrite->has_failed |= holders.failed;
    buffer_free(&holders);

    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(entry));
    for (LLVMValueRef at = LLVMGetFirstInstruction(rewrite->graph->blocks[0]), next; at; at = next) {
        next = LLVMGetNextInstruction(at);
        if (is_static_alloca(at))
            move_to_builder(builder, at);
    }
    LLVMMoveBasicBlockBefore(entry, rewrite->graph->blocks[0]);
}

/* Only unreachable code uses them by now, but for the result pointer, which the continuation's own gates pass on. */
static void drop_parameters(LLVMValueRef function, LLVMValueRef continuation) {
    for (LLVMValueRef parameter = LLVMGetFirstParam(function); parameter; parameter = LLVMGetNextParam(parameter))
        LLVMReplaceAllUsesWith(parameter, parameter == result_pointer_of(function)
                                              ? result_pointer_of(continuation)
                                              : LLVMGetPoison(LLVMTypeOf(parameter)));
}

LLVMValueRef make_continuation(LLVMValueRef function, uint32_t link, const struct gates *gates, uint32_t gate_index) {
    size_t count = gates->graph.count;
    uint32_t *room = gate_index < BUFFER_COUNT(&gates->items, struct gate) ? calloc(2 * count, sizeof *room) : NULL;
    if (!room)
        return NULL;
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    struct rewrite rewrite = {&gates->graph, &BUFFER_ITEMS(&gates->items, struct gate)[gate_index], context,
                              LLVMCreateBuilderInContext(context), .is_reachable = room};
    spread_mark(gates->graph.successors, rewrite.gate->block, true, rewrite.is_reachable, room + count);
    rewrite.continuation = declare(function, link, &rewrite.has_failed);
    move_body(&rewrite, function);
    keep_calls_outside_loops(&rewrite);
    build_entry(&rewrite);
    cut_old_entries(&rewrite);
    limit_stack_restores(&rewrite);
    drop_parameters(function, rewrite.continuation);
    LLVMDisposeBuilder(rewrite.builder);
    free(room);
    return rewrite.has_failed ? NULL : rewrite.continuation;
}
