#include "jit/helper/first_tier.h"

#include "aotc/embed/tail_calls.h"
#include "aotc/ir/frames.h"
#include "aotc/ir/ir.h"
#include "base/error.h"
#include "jit/codegen/codegen.h"
#include "jit/compile/plan.h"
#include "pagein/sys/kernel.h"

#include <string.h>

/* A declaration that the unit never used has a link with no address. */
static uint32_t link_with_address(const struct unit_ir *ir, uint32_t link) {
    return link != NAME_ABSENT && snapshot_links(ir->header)[link].distance ? link : CODEGEN_NO_LINK;
}

static struct codegen_binding bind_global(void *context, LLVMValueRef global) {
    const struct unit_ir *ir = context;
    uint32_t link = link_with_address(ir, link_of_global(ir, global));
    return (struct codegen_binding){link, !(link_flags(ir, link) & LINK_IS_INDIRECT) &&
                                              LLVMGetLinkage(global) != LLVMExternalWeakLinkage};
}

static uint32_t bind_library_call(void *context, const char *name) {
    const struct unit_ir *ir = context;
    return link_with_address(ir, name_map_find(&ir->links_by_name, name, strlen(name)));
}

/* The host supplies libm to the tiers. */
static bool reaches_libm(void *context, const char *name) {
    uint32_t link = bind_library_call(context, name);
    return link == CODEGEN_NO_LINK || !has_definition(context, link);
}

/* As keep_frames_under_imports() in aotc/ir/binding.c decides for a batch, all of whose functions count as called
 * within their module. tests/codegen/test_tail_calls.py compares the two. */
static bool keeps_frame(void *context, LLVMValueRef call) {
    const struct unit_ir *ir = context;
    uint32_t link = link_of_callee(ir, call);
    if (!(ir->header->flags & SNAPSHOT_IS_FOR_LOADER) || link == NAME_ABSENT || is_own(ir, link))
        return false;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        if (may_point_somewhere(LLVMGetOperand(call, i)))
            return true;
    return false;
}

static bool generate(struct codegen *codegen, struct unit_ir *ir, uint32_t link) {
    LLVMValueRef function = unit_ir_function(ir, link);
    /* Only LLVM turns such recursion into a loop if it accumulates a result. */
    if (ir->header->flags & SNAPSHOT_IS_UNREAD && has_tail_recursion(function))
        return false;
    bool profiles = starts_with_profile(ir, link);
    return !codegen_add(codegen, function, link, profiles ? COUNT_PROFILE : COUNT_CALLS_AND_LOOPS);
}

/* The plan has taken its first `wanted_count` members off `order`, and those that are declined go back on it. Returns
 * false, and makes no parcel, if the very first is declined. */
static bool generate_batch(const struct plan *plan, size_t wanted_count, struct order *order, int64_t start,
                           struct buffer *parcel) {
    struct unit_ir *ir = plan->units.sources->ir;
    const struct member *members = BUFFER_ITEMS(&plan->members, struct member);
    struct codegen_unit unit = {ir->module,        ir->header->cpu, ir,          bind_global,
                                bind_library_call, keeps_frame,     reaches_libm};
    struct codegen *codegen = codegen_create(&unit);
    bool is_made = codegen && generate(codegen, ir, members[0].link);
    for (size_t i = 1; is_made && i < BUFFER_COUNT(&plan->members, struct member); i++) {
        if (!generate(codegen, ir, members[i].link) && i < wanted_count) {
            *--order->links = members[i].link;
            order->count++;
        }
    }
    if (is_made)
        codegen_write_parcel(codegen, (uint64_t)(read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / MICROSECOND, parcel);
    codegen_destroy(codegen);
    return is_made;
}

static int compile_first_alone(struct compiler *compiler, struct unit_ir *ir, struct order *order,
                               struct buffer *parcel) {
    struct order alone = *order;
    alone.count = 1;
    alone.is_alone = true;
    order->links++;
    order->count--;
    return compile_batch(compiler, ir, &alone, parcel);
}

int compile_next_batch(struct compiler *compiler, struct unit_ir *ir, struct order *order, struct buffer *parcel) {
    if (order->tier != TIER_FIRST)
        return compile_batch(compiler, ir, order, parcel);
    int64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    struct order rest = *order;
    struct plan plan;
    int status = plan_batch(ir, &rest, &plan);
    bool falls_back =
        !status && (plan.tier != TIER_FIRST || !generate_batch(&plan, order->count - rest.count, &rest, start, parcel));
    plan_free(&plan);
    order->is_ranked = rest.is_ranked;
    if (falls_back)
        return compile_first_alone(compiler, ir, order, parcel);
    *order = rest;
    return !status && parcel->failed ? fail_out_of_memory() : status;
}
