/*
 * A function is optimised early, with the callees that it would inline, if
 *  - it is not separable, so that no tier will ever optimise it;
 *  - it asks what the optimiser knows, as __builtin_constant_p() and _FORTIFY_SOURCE do, or inlines one that asks; or
 *  - it has a call that may be part of an endless chain, and that only inlining could make a tail call.
 */
#include "aotc/embed/early.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/cycles.h"
#include "aotc/embed/survey.h"
#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <stdlib.h>

/* SMALL_FUNCTION is in instructions. LLVM inlines nothing larger, unless most of the callee folds away. */
enum { SMALL_FUNCTION = 100, INLINING_DEPTH = 16, REGISTER_ARGUMENTS = 6 };

/* What is left of some code once it is inlined and optimised. Writes to stack variables are taken to vanish. */
enum effect { UNKNOWN_EFFECT, NO_EFFECT, WRITES_ARGUMENTS, LASTING_EFFECT };

struct candidate {
    LLVMValueRef function;
    enum effect effect;
    bool is_small, is_chosen, is_observer;
};

struct choice {
    struct compilation *job;
    struct buffer candidates; /* each function that has a body */
    struct name_map numbers;  /* numbers those functions, and after them the function types */
    struct buffer arcs, calls, pending;
};

struct held {
    LLVMValueRef function;
    LLVMLinkage linkage;
    bool had_optnone, had_noinline;
};

bool was_optimised(LLVMModuleRef module) {
    /* The optimiser gives this mark to each global whose address is never compared, and front ends give it to none. */
    FOR_EACH_GLOBAL (global, module)
        if (LLVMGetUnnamedAddress(global) == LLVMLocalUnnamedAddr)
            return true;
    return false;
}

bool observes_optimiser(LLVMValueRef function) {
    if (!LLVMGetIntrinsicID(function))
        return is_diagnosed(function);
    return is_one_of(name_of(function), "llvm.is.constant.* llvm.objectsize.*");
}

int mark_tail_calls(struct compilation *job) {
    return run_llvm_passes(job, "function(sroa,early-cse,simplifycfg,tailcallelim)");
}

/* ---- Candidates ---- */

static uint32_t number_for(struct choice *choice, const void *pointer) {
    uint32_t number = number_of(&choice->numbers, pointer);
    if (number != NAME_ABSENT)
        return number;
    const char *key = compilation_keep(choice->job, "", (const char *)&pointer, sizeof pointer);
    return choice->job->out_of_memory
               ? 0
               : name_map_add(&choice->numbers, key, sizeof pointer, (uint32_t)choice->numbers.count);
}

/* NULL unless the value is a function with a body. */
static struct candidate *candidate_of(const struct choice *choice, LLVMValueRef value) {
    uint32_t number = number_of(&choice->numbers, value);
    return number < BUFFER_COUNT(&choice->candidates, struct candidate)
               ? &BUFFER_ITEMS(&choice->candidates, struct candidate)[number]
               : NULL;
}

static void list_candidates(struct choice *choice) {
    FOR_EACH_FUNCTION (function, choice->job->module) {
        if (LLVMIsDeclaration(function))
            continue;
        bool is_small = has_attribute(function, "alwaysinline") ||
                        (!has_attribute(function, "noinline") && count_instructions(function) <= SMALL_FUNCTION);
        buffer_append(&choice->candidates, &(struct candidate){function, .is_small = is_small},
                      sizeof(struct candidate));
        number_for(choice, function);
    }
}

static void choose(struct choice *choice, struct candidate *candidate) {
    if (candidate && !candidate->is_chosen && !has_attribute(candidate->function, "optnone")) {
        candidate->is_chosen = true;
        buffer_append(&choice->pending, &candidate->function, sizeof(LLVMValueRef));
    }
}

/* NULL if the list is empty. */
static LLVMValueRef take_last(struct buffer *functions) {
    if (!functions->size)
        return NULL;
    functions->size -= sizeof(LLVMValueRef);
    return BUFFER_ITEMS(functions, LLVMValueRef)[BUFFER_COUNT(functions, LLVMValueRef)];
}

static void choose_small_callees(struct choice *choice) {
    for (LLVMValueRef function; (function = take_last(&choice->pending));) {
        FOR_EACH_INSTRUCTION (instruction, function) {
            struct candidate *callee = is_call(instruction) ? candidate_of(choice, direct_callee(instruction)) : NULL;
            if (callee && callee->is_small)
                choose(choice, callee);
        }
    }
}

/* ---- Functions that ask what the optimiser knows ---- */

/* What a function learns of its arguments depends on its callers, if they inline it or are its only ones. */
static void choose_observers(struct choice *choice) {
    struct buffer observed = {0};
    FOR_EACH_FUNCTION (function, choice->job->module)
        if (observes_optimiser(function))
            buffer_append(&observed, &function, sizeof(LLVMValueRef));
    for (LLVMValueRef function; (function = take_last(&observed));) {
        FOR_EACH_USE (use, function) {
            struct candidate *caller = is_callee_use(use) ? candidate_of(choice, function_of(LLVMGetUser(use))) : NULL;
            if (!caller || caller->is_observer)
                continue;
            caller->is_observer = true;
            choose(choice, caller);
            if (caller->is_small || is_local(caller->function))
                buffer_append(&observed, &caller->function, sizeof(LLVMValueRef));
        }
    }
    choice->job->out_of_memory |= observed.failed;
    buffer_free(&observed);
}

/* ---- Chains of tail calls ---- */

static enum effect effect_of_function(const struct choice *choice, struct candidate *candidate, unsigned depth);

static enum effect effect_of_write(LLVMValueRef place) {
    while (LLVMIsAGetElementPtrInst(place))
        place = LLVMGetOperand(place, 0);
    return LLVMIsAAllocaInst(place) ? NO_EFFECT : LLVMIsAArgument(place) ? WRITES_ARGUMENTS : LASTING_EFFECT;
}

static enum effect effect_of(const struct choice *choice, LLVMValueRef instruction, unsigned depth) {
    if (LLVMIsAStoreInst(instruction) || LLVMIsAMemIntrinsic(instruction))
        return effect_of_write(LLVMGetOperand(instruction, LLVMIsAStoreInst(instruction) != NULL));
    if (!is_call(instruction) || LLVMIsAIntrinsicInst(instruction))
        return NO_EFFECT;
    enum effect effect = effect_of_function(choice, candidate_of(choice, direct_callee(instruction)), depth + 1);
    if (effect != WRITES_ARGUMENTS)
        return effect;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(instruction); i++)
        if (LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(instruction, i))) == LLVMPointerTypeKind)
            return effect_of_write(LLVMGetOperand(instruction, i));
    return LASTING_EFFECT;
}

static enum effect effect_of_function(const struct choice *choice, struct candidate *candidate, unsigned depth) {
    if (!candidate || !candidate->is_small || depth > INLINING_DEPTH)
        return LASTING_EFFECT;
    if (candidate->effect)
        return candidate->effect;
    enum effect most = NO_EFFECT;
    candidate->effect = LASTING_EFFECT; /* what a recursive call sees */
    FOR_EACH_INSTRUCTION (instruction, candidate->function) {
        enum effect effect = effect_of(choice, instruction, depth);
        most = effect > most ? effect : most;
    }
    return candidate->effect = most;
}

/* Whether the call's result may become its function's. */
static bool may_give_result(LLVMValueRef call) {
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(function_of(call)));
    return LLVMGetTypeKind(result) == LLVMVoidTypeKind || LLVMGetFirstUse(call);
}

/* A call through a pointer, or to another file, may reach any function of its type that others can call. */
static void add_call(struct choice *choice, LLVMValueRef call) {
    LLVMValueRef callee = direct_callee(call);
    const void *target = candidate_of(choice, callee) ? (void *)callee : (void *)LLVMGetCalledFunctionType(call);
    struct arc arc = {number_for(choice, function_of(call)), number_for(choice, target)};
    buffer_append(&choice->arcs, &arc, sizeof arc);
    buffer_append(&choice->calls, &call, sizeof(LLVMValueRef));
}

/* Adds the calls that may turn out to be the block's last. Returns whether all of the block may vanish. */
static bool add_last_calls(struct choice *choice, LLVMBasicBlockRef block) {
    for (LLVMValueRef at = LLVMGetLastInstruction(block); at; at = LLVMGetPreviousInstruction(at)) {
        if (is_call(at) && !LLVMIsAIntrinsicInst(at) && may_give_result(at))
            add_call(choice, at);
        if (effect_of(choice, at, 0) != NO_EFFECT)
            return false;
    }
    return true;
}

/* Walks back from the returns, through the blocks after which nothing lasting can happen. Unwinding does not count. */
static void add_possible_tail_calls(struct choice *choice, LLVMValueRef function) {
    struct buffer blocks = {0};
    struct flow flow;
    uint32_t *quiet_edges = flow_read(function, &flow) ? calloc(flow.count, sizeof *quiet_edges) : NULL;
    for (uint32_t i = 0; quiet_edges && i < flow.count; i++)
        if (LLVMIsAReturnInst(LLVMGetBasicBlockTerminator(flow.blocks[i])))
            buffer_append32(&blocks, i);
    for (size_t i = 0; quiet_edges && i < BUFFER_COUNT(&blocks, uint32_t); i++) {
        LLVMBasicBlockRef block = flow.blocks[BUFFER_ITEMS(&blocks, uint32_t)[i]];
        if (!add_last_calls(choice, block))
            continue;
        FOR_EACH_USE (use, LLVMBasicBlockAsValue(block)) {
            LLVMValueRef jump = LLVMIsAInstruction(LLVMGetUser(use));
            uint32_t from = jump ? number_of(&flow.numbers, LLVMGetInstructionParent(jump)) : NAME_ABSENT;
            if (jump && ++quiet_edges[from] == (LLVMIsAInvokeInst(jump) ? 1 : LLVMGetNumSuccessors(jump)))
                buffer_append32(&blocks, from);
        }
    }
    choice->job->out_of_memory |= !quiet_edges || blocks.failed;
    free(quiet_edges);
    flow_free(&flow);
    buffer_free(&blocks);
}

static bool has_unknown_callers(LLVMValueRef function) {
    FOR_EACH_USE (use, function)
        if (!is_callee_use(use))
            return true;
    return is_strong(function);
}

/* Whether every tier compiles the call, as it stands, to a jump. Arguments on the stack may prevent that, and so may a
 * callee that another module can supply: see binding.c. */
static bool becomes_jump(const struct choice *choice, LLVMValueRef call) {
    LLVMValueRef callee = direct_callee(call);
    if (!is_tail_call(call) || LLVMGetNumArgOperands(call) > REGISTER_ARGUMENTS)
        return false;
    for (unsigned i = 1; i <= LLVMGetNumArgOperands(call); i++)
        if (LLVMGetCallSiteEnumAttribute(call, i, attribute_kind("byval")) ||
            LLVMGetCallSiteEnumAttribute(call, i, attribute_kind("sret")))
            return false;
    return !candidate_of(choice, callee) || is_local(callee) || is_strong(callee);
}

static void choose_chains(struct choice *choice) {
    FOR_EACH (const struct candidate, candidate, &choice->candidates)
        add_possible_tail_calls(choice, candidate->function);
    FOR_EACH (const struct candidate, candidate, &choice->candidates) {
        struct arc arc = {number_of(&choice->numbers, LLVMGlobalGetValueType(candidate->function)),
                          number_of(&choice->numbers, candidate->function)};
        if (arc.from != NAME_ABSENT && has_unknown_callers(candidate->function))
            buffer_append(&choice->arcs, &arc, sizeof arc);
    }
    bool is_whole = !choice->job->out_of_memory && !choice->numbers.failed && !choice->calls.failed;
    uint32_t *components = is_whole ? find_components((uint32_t)choice->numbers.count, &choice->arcs) : NULL;
    for (size_t i = 0; components && i < BUFFER_COUNT(&choice->calls, LLVMValueRef); i++) {
        LLVMValueRef call = BUFFER_ITEMS(&choice->calls, LLVMValueRef)[i];
        struct arc arc = BUFFER_ITEMS(&choice->arcs, struct arc)[i];
        if (components[arc.from] != components[arc.to] || becomes_jump(choice, call))
            continue;
        choose(choice, candidate_of(choice, function_of(call)));
        choose(choice, candidate_of(choice, direct_callee(call)));
    }
    choice->job->out_of_memory |= !components;
    free(components);
}

/* ---- Holding the others back ---- */

/* Function passes skip an `optnone` function, and no other pass draws a conclusion from a weak one or deletes it. */
static void hold_back(LLVMValueRef function, struct buffer *held) {
    struct held *one = BUFFER_PUSH(held, struct held);
    if (!one)
        return;
    *one = (struct held){function, LLVMGetLinkage(function), has_attribute(function, "optnone"),
                         has_attribute(function, "noinline")};
    add_attribute(function, "optnone", 0);
    add_attribute(function, "noinline", 0);
    add_attribute(function, UNOPTIMISED_ATTRIBUTE, 0);
    LLVMSetLinkage(function, LLVMWeakAnyLinkage);
}

void release_functions(struct buffer *held) {
    FOR_EACH (const struct held, one, held) {
        LLVMSetLinkage(one->function, one->linkage);
        if (!one->had_optnone)
            remove_attribute(one->function, "optnone");
        if (!one->had_noinline)
            remove_attribute(one->function, "noinline");
    }
    buffer_free(held);
}

static void choose_all(struct choice *choice, bool is_raw) {
    choose_observers(choice);
    if (!is_raw)
        return;
    FOR_EACH (struct candidate, candidate, &choice->candidates)
        if (is_emitted(candidate->function) &&
            (reason_to_pin(choice->job, candidate->function) || !survey_function(candidate->function, &(uint64_t){0})))
            choose(choice, candidate);
    choose_chains(choice);
}

bool hold_back_functions(struct compilation *job, bool is_raw, struct buffer *held) {
    struct choice choice = {.job = job};
    list_candidates(&choice);
    if (!choice.candidates.failed && !choice.numbers.failed && !job->out_of_memory)
        choose_all(&choice, is_raw);
    bool has_chosen = choice.pending.size;
    choose_small_callees(&choice);
    FOR_EACH (const struct candidate, candidate, &choice.candidates)
        if (has_chosen && !candidate->is_chosen && is_emitted(candidate->function) &&
            !has_attribute(candidate->function, "alwaysinline"))
            hold_back(candidate->function, held);
    job->out_of_memory |= choice.candidates.failed || choice.numbers.failed || choice.pending.failed || held->failed;
    struct buffer *buffers[] = {&choice.candidates, &choice.arcs, &choice.calls, &choice.pending};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    name_map_free(&choice.numbers);
    return has_chosen;
}
