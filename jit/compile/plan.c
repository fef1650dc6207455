/*
 * Plans a batch, for recompile.c and jit/helper/first_tier.c. It takes methods off the order, the most worthwhile
 * first, until the batch is full. The first tier then adds the callees that are likely to be called soon, and the
 * optimising tier those that it may inline. A member that is not `is_emitted` is there only to be inlined.
 */
#include "jit/compile/plan.h"

#include "aotc/ir/ir.h"
#include "base/error.h"
#include "base/strings.h"
#include "jit/compile/callees.h"
#include "jit/compile/fences.h"

#include <llvm-c/Analysis.h>
#include <stdlib.h>

/* All in instructions. A batch costs about as much to set up as compiling BATCH_OVERHEAD of them in the first tier. */
enum {
    BATCH_OVERHEAD = 150,
    FIRST_BATCH_LIMIT = 3000,
    LATER_BATCH_LIMIT = 3000,
    INLINING_LIMIT = 60000,
    FOREIGN_ALLOWANCE = 500,
    SMALL_CALLEE = 100,
    HOT_CALLEE = 800,
};
/* The most blocks that a callee from another unit may run in an average call. */
enum { SHORT_CALL = 200 };

static struct source *home_of(struct plan *plan) {
    return plan->units.sources;
}

static uint32_t size_of(const struct source *source, uint32_t link) {
    return count_instructions(unit_ir_function(source->ir, link));
}

static void add_member(struct plan *plan, struct member member) {
    buffer_append(&plan->members, &member, sizeof member);
    member.source->is_member[member.link] = member.source->has_members = true;
    plan->size += size_of(member.source, member.link);
}

static struct member member_at(const struct plan *plan, size_t index) {
    return BUFFER_ITEMS(&plan->members, struct member)[index];
}

static size_t member_count(const struct plan *plan) {
    return BUFFER_COUNT(&plan->members, struct member);
}

/* Large bitcode is not verified at load time, so this verifies each function when it is first compiled. */
static bool passes_verifier(const struct plan *plan, const struct source *source, uint32_t link) {
    if (!(source->ir->header->flags & SNAPSHOT_IS_UNREAD))
        return true;
    LLVMValueRef function = unit_ir_function(source->ir, link);
    return !LLVMVerifyFunction(function, LLVMReturnStatusAction) &&
           (plan->order->tier == TIER_FIRST || survey_function(function, &(uint64_t){0}));
}

/* Whether the link has the flag, and its function is still there to be added. */
static bool is_candidate(const struct source *source, uint32_t link, uint32_t flag) {
    return link_flags(source->ir, link) & flag && !source->is_member[link] && !source->ir->is_taken[link];
}

/* ---- The first tier: likely callees ---- */

bool has_labels(LLVMValueRef function) {
    FOR_EACH_BLOCK (block, function)
        FOR_EACH_USE (use, LLVMBasicBlockAsValue(block))
            if (LLVMIsABlockAddress(LLVMGetUser(use)))
                return true;
    return false;
}

/* An interpreter may be called only once, and a call under way keeps its code. So it skips the slow first tier. */
static bool starts_by_profiling(const struct source *home, uint32_t link) {
    return link_flags(home->ir, link) & LINK_IS_OPTIMISABLE && has_labels(unit_ir_function(home->ir, link));
}

/* Adds a callee if the expected waste of compiling it is less than the expected cost of a batch of its own. */
static void add_likely_callees(struct plan *plan, struct member caller) {
    struct source *home = caller.source;
    FOR_EACH (const struct callee, callee, callees_of(home->ir, caller.link)) {
        double chance = caller.likelihood * callee->chance;
        uint32_t link = callee->link;
        if (is_candidate(home, link, LINK_IS_SEPARABLE) && chance > 0.25 && plan->size < FIRST_BATCH_LIMIT &&
            !home->unit->knowledge[link].has_code && (1 - chance) * size_of(home, link) < chance * BATCH_OVERHEAD &&
            passes_verifier(plan, home, link) && !starts_by_profiling(home, link))
            add_member(plan, (struct member){home, link, true, chance});
    }
}

/* ---- The optimising tier: what is hot, and callees to inline ---- */

const uint64_t *slots_of(struct member member, LLVMValueRef function, struct slot_layout *layout) {
    struct measurement measurement = member.source->unit->knowledge[member.link].measurement;
    bool fits = lay_out_slots(function, layout) && layout->slot_count == measurement.slot_count;
    return fits && measurement.slots[layout->first_block] ? measurement.slots : NULL;
}

static int compare_counts(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

/* Finds the lowest count that is hot. The hot counts are the highest ones, which make up 99% of the unit's total. */
static void find_hot_count(struct plan *plan) {
    struct buffer counts = {0};
    double left = 0;
    for (uint32_t link = 0; link < home_of(plan)->ir->header->link_count; link++) {
        struct measurement measurement = plan->order->unit->knowledge[link].measurement;
        for (uint32_t i = 0; i < measurement.slot_count; i++)
            left += (double)measurement.slots[i];
        buffer_append(&counts, measurement.slots, measurement.slot_count * sizeof(uint64_t));
    }
    if (counts.size)
        qsort(counts.bytes, BUFFER_COUNT(&counts, uint64_t), sizeof(uint64_t), compare_counts);
    double rest = left / 100;
    plan->highest_count = counts.size ? load64(counts.bytes) : 0;
    FOR_EACH (const uint64_t, count, &counts) {
        plan->hot_count = left > rest ? *count : plan->hot_count;
        left -= (double)*count;
    }
    buffer_free(&counts);
}

static bool may_cancel_asynchronously(const struct source *source) {
    static const char name[] = "pthread_setcanceltype";
    return name_map_find(&source->ir->links_by_name, name, strlen(name)) != NAME_ABSENT;
}

/* A long call gains nothing from being inlined between fences. */
static bool returns_soon(struct member member, LLVMValueRef function) {
    struct slot_layout layout;
    const uint64_t *slots = slots_of(member, function, &layout);
    uint64_t blocks = 0;
    for (uint32_t i = 0; slots && i < layout.flow.count; i++)
        blocks += slots[layout.first_block + i];
    flow_free(&layout.flow);
    return slots && blocks / slots[layout.first_block] <= SHORT_CALL;
}

/* An asynchronous cancellation finds a thread in a loop, and a frame with handlers can be unwound only from a call. */
static bool can_leave_its_unit(struct plan *plan, struct member member) {
    LLVMValueRef function = unit_ir_function(member.source->ir, member.link);
    if (!can_run_in_other_frame(function))
        return false;
    return !(link_flags(member.source->ir, member.link) & LINK_HAS_LOOP) ||
           (!may_cancel_asynchronously(home_of(plan)) && !may_cancel_asynchronously(member.source) &&
            returns_soon(member, function));
}

static void consider_inlining(struct plan *plan, struct source *source, uint32_t link, bool is_hot) {
    struct member member = {source, link, false, 1};
    if (is_candidate(source, link, LINK_IS_INLINABLE) && !source->unit->knowledge[link].must_be_called &&
        plan->size < plan->size_limit && size_of(source, link) <= (is_hot ? HOT_CALLEE : SMALL_CALLEE) &&
        passes_verifier(plan, source, link) && (source == home_of(plan) || can_leave_its_unit(plan, member)))
        add_member(plan, member);
}

/* Considers inlining a crossing, which is a hot call to another unit. Foreign code is always entered through fences, so
 * it has no tail calls to keep. */
static void consider_crossing(struct plan *plan, struct member caller, LLVMValueRef call, uint32_t from) {
    uint32_t to = from;
    const struct known_unit *unit = follow_link(plan->order, caller.source->unit, &to);
    struct source *foreign = unit ? batch_units_add_foreign(&plan->units, unit) : NULL;
    if (!foreign || !(link_flags(foreign->ir, to) & LINK_IS_INLINABLE) ||
        !can_fence(call, unit_ir_function(foreign->ir, to), caller.source == home_of(plan)))
        return;
    consider_inlining(plan, foreign, to, true);
    uint32_t first = caller.source->ir->first_link;
    struct crossing crossing = {call, first + caller.link, {first + from, foreign->ir->first_link + to}};
    if (foreign->is_member[to])
        buffer_append(&plan->units.crossings, &crossing, sizeof crossing);
}

static void add_callees_to_inline(struct plan *plan, struct member caller, bool crosses) {
    struct slot_layout layout;
    struct unit_ir *ir = caller.source->ir;
    LLVMValueRef function = unit_ir_function(ir, caller.link);
    const uint64_t *slots = slots_of(caller, function, &layout), *vote = slots;
    uint32_t index = 0;
    FOR_EACH_BLOCK (block, function) {
        uint64_t count = slots ? slots[layout.first_block + index++] : 1;
        bool is_hot = slots && count >= plan->hot_count;
        for (LLVMValueRef call = LLVMGetFirstInstruction(block); call; call = LLVMGetNextInstruction(call)) {
            uint32_t callee = link_of_callee(ir, call);
            if (crosses && count && is_hot && callee != NAME_ABSENT)
                consider_crossing(plan, caller, call, callee);
            /* An indirect call has two slots (counting.c). The first holds its commonest target's link, plus one. */
            if (slots && is_indirect_call(call)) {
                callee = (uint32_t)*vote - 1;
                vote += 2;
            }
            if (count)
                consider_inlining(plan, caller.source, callee, is_hot);
        }
    }
    flow_free(&layout.flow);
}

static void add_foreign_callees(struct plan *plan) {
    /* The limit is tight, since every member is optimised, inlined or not, and hot calls soon reach the whole
     * program. */
    plan->size_limit = plan->size + FOREIGN_ALLOWANCE;
    FOR_EACH (const struct member, member, &plan->members)
        plan->size_limit += member->is_emitted ? 2 * size_of(member->source, member->link) : 0;
    for (size_t i = 0; i < member_count(plan); i++)
        add_callees_to_inline(plan, member_at(plan, i), true);
}

/* Estimates the gain of compiling a method relative to its cost. Before it is measured, only the cost is known. */
static double worth_of(struct plan *plan, uint32_t link) {
    struct measurement measurement = plan->order->unit->knowledge[link].measurement;
    double heat = 0;
    for (uint32_t i = 0; i < measurement.slot_count; i++)
        heat += (double)measurement.slots[i];
    return plan->tier == TIER_OPTIMISED ? heat / (measurement.slot_count + 1) : -(double)size_of(home_of(plan), link);
}

struct ranked {
    double worth;
    uint32_t link;
};

static int compare_worth(const void *left, const void *right) {
    double a = ((const struct ranked *)left)->worth, b = ((const struct ranked *)right)->worth;
    return (a < b) - (a > b);
}

/* Puts the best methods first, since the program gets each batch as it is done. Without memory, any order will do. */
static void rank(struct plan *plan, struct order *order) {
    struct ranked *ranks = calloc(order->count, sizeof *ranks);
    if (!ranks)
        return;
    for (size_t i = 0; i < order->count; i++)
        ranks[i] = (struct ranked){worth_of(plan, order->links[i]), order->links[i]};
    qsort(ranks, order->count, sizeof *ranks, compare_worth);
    for (size_t i = 0; i < order->count; i++)
        order->links[i] = ranks[i].link;
    free(ranks);
    order->is_ranked = true;
}

/* ---- The batch ---- */

/* A large method would hold up the others in its batch. */
static bool has_room_for(struct plan *plan, uint32_t link) {
    return !plan->size || plan->size + size_of(home_of(plan), link) <= LATER_BATCH_LIMIT;
}

/* Whether an earlier batch took a function that this one must compile or may inline. */
static bool lacks_functions(const struct unit_ir *ir, const struct order *order) {
    bool lacks_any = false;
    for (uint32_t link = 0; order->tier == TIER_OPTIMISED && link < ir->header->link_count; link++)
        lacks_any |= ir->is_taken[link];
    for (size_t i = 0; i < order->count; i++)
        lacks_any |= ir->is_taken[order->links[i]];
    return lacks_any;
}

/* Only LLVM's module verifier gives a message. In a reopened module, this function is the only body that it sees. */
static int report_invalid_ir(struct unit_ir *ir, uint32_t link) {
    int status = unit_ir_reopen(ir);
    if (status)
        return status;
    unit_ir_function(ir, link);
    char *message = NULL;
    LLVMVerifyModule(ir->module, LLVMReturnStatusAction, &message);
    status = !message ? fail_out_of_memory()
                      : fail(THAW_ECOMPILE, "%s: the IR is not valid; fix what generates it: %.*s", ir->name,
                             trimmed_length(message), message);
    LLVMDisposeMessage(message);
    return status;
}

static int choose_members(struct plan *plan, struct order *order) {
    struct source *home = home_of(plan);
    if (order->tier == TIER_OPTIMISED)
        find_hot_count(plan);
    if (order->count > 1 && !order->is_ranked)
        rank(plan, order);
    for (; order->count && has_room_for(plan, *order->links); order->links++, order->count--)
        if (!home->is_member[*order->links] && passes_verifier(plan, home, *order->links))
            add_member(plan, (struct member){home, *order->links, true, 1});
    if (plan->members.failed)
        return fail_out_of_memory();
    if (!plan->members.size && order->tier == TIER_FIRST)
        return report_invalid_ir(home->ir, order->links[-1]);
    if (!plan->members.size)
        return fail(THAW_ECOMPILE, "%s: the functions can have no better tier", home->ir->name);
    if (order->tier == TIER_FIRST && starts_by_profiling(home, member_at(plan, 0).link))
        plan->tier = TIER_PROFILING;
    for (size_t i = 0; i < member_count(plan); i++) {
        if (plan->tier == TIER_FIRST && !order->is_alone)
            add_likely_callees(plan, member_at(plan, i));
        else if (plan->tier == TIER_OPTIMISED)
            add_callees_to_inline(plan, member_at(plan, i), false);
    }
    if (plan->tier == TIER_OPTIMISED && order->unit->foreign_links)
        add_foreign_callees(plan);
    return plan->members.failed || plan->units.crossings.failed ? fail_out_of_memory() : 0;
}

int plan_batch(struct unit_ir *ir, struct order *order, struct plan *out) {
    *out = (struct plan){order, .tier = order->tier, .size_limit = INLINING_LIMIT};
    int status = lacks_functions(ir, order) ? unit_ir_reopen(ir) : 0;
    if (!status && !batch_units_open(ir, order->unit, &out->units))
        status = fail_out_of_memory();
    if (!status)
        return choose_members(out, order);
    order->count = 0;
    return status;
}

void plan_free(struct plan *plan) {
    batch_units_close(&plan->units);
    buffer_free(&plan->members);
}
