#include "jit/compile/recompile.h"

#include "aotc/compilation.h"
#include "aotc/embed/tail_calls.h"
#include "aotc/ir/ir.h"
#include "base/error.h"
#include "jit/compile/crossings.h"
#include "jit/compile/guards.h"
#include "jit/compile/lines.h"
#include "jit/compile/parcel_writer.h"
#include "jit/compile/plan.h"
#include "jit/compile/surprises.h"
#include "pagein/sys/kernel.h"

#include <llvm-c/Support.h>
#include <stdlib.h>

bool starts_with_profile(const struct unit_ir *ir, uint32_t link) {
    return link_flags(ir, link) & LINK_IS_OPTIMISABLE && ir->header->bitcode_size < SMALL_SNAPSHOT;
}

/* Returns the function that has the member's blocks by then, or NULL if memory ran out. */
static LLVMValueRef apply_profile(struct member member, LLVMValueRef function, struct parcel_body *body) {
    const struct unit_ir *ir = member.source->ir;
    struct slot_layout layout;
    const uint64_t *slots = slots_of(member, function, &layout);
    if (slots)
        add_weights(&member.source->batch, function, &layout, slots);
    bool *is_rare = slots && body->generation < GENERATION_COUNT - 1 ? find_rare_blocks(&layout, slots) : NULL;
    bool has_gates = is_rare && member.is_emitted && survey_loops(function) & LINK_IS_INTERPRETER;
    if (has_gates || body->entry_gate)
        function = add_rare_gates(function, has_gates ? is_rare : NULL, body);
    if (function)
        target_this_cpu(function, ir->header->cpu);
    /* The reports come last, since their convention would keep the function from using this CPU. */
    if (function && is_rare && !body->entry_gate)
        report_rare_blocks(&layout.flow, is_rare);
    free(is_rare);
    flow_free(&layout.flow);
    return function;
}

/* Returns the same. A function with gates is never inlined, since a continuation needs a frame of its own method
 * beneath it. */
static LLVMValueRef prepare_to_optimise(struct member member, LLVMValueRef function, struct parcel_body *body) {
    if (!(function = apply_profile(member, function, body)))
        return NULL;
    /* The program's malloc() may be one that has no calloc() to go with it. */
    add_attribute(function, "no-builtin-calloc", 0);
    if (member.source->unit->knowledge[member.link].must_be_called || body->gate_count ||
        !(link_flags(member.source->ir, member.link) & LINK_IS_INLINABLE))
        forbid_inlining(function);
    return function;
}

/* A continuation stands in for its method, which is the first member, while the guards are built. */
static bool guard_members(const struct plan *plan, LLVMValueRef continuation, bool *is_guarded) {
    const struct member *first = BUFFER_ITEMS(&plan->members, struct member);
    LLVMValueRef *place = &first->source->batch.copies[first->link], method = *place;
    *place = continuation ? continuation : method;
    bool is_whole = guard_loops(plan, is_guarded);
    *place = method;
    return is_whole;
}

/* Moves the members into the batch and prepares them for their tier. Returns the size of the counts, or sets
 * `bodies->failed`. */
static uint32_t fill_batch(const struct plan *plan, struct buffer *bodies) {
    uint32_t flag_size = plan->tier == TIER_OPTIMISED ? STALE_FLAG_SIZE : 0, counts_size = flag_size;
    LLVMValueRef continuation = NULL;
    FOR_EACH (const struct member, member, &plan->members) {
        const struct unit_ir *ir = member->source->ir;
        LLVMValueRef function = batch_take(&member->source->batch, member->link, member->is_emitted);
        struct parcel_body body = {.link = member->link,
                                   .tier = plan->tier,
                                   .generation = member->source->unit->knowledge[member->link].generation,
                                   .counts_offset = counts_size,
                                   .entry_gate = member->is_emitted ? plan->order->entry_gate : 0};
        if (plan->tier == TIER_OPTIMISED) {
            bodies->failed |= !(function = prepare_to_optimise(*member, function, &body));
            continuation = body.entry_gate ? function : continuation;
            counts_size += body.gate_count ? counts_size_of(&body) : 0;
        } else {
            bool profiles = plan->tier == TIER_PROFILING ? link_flags(ir, member->link) & LINK_IS_OPTIMISABLE
                                                         : starts_with_profile(ir, member->link);
            remove_attribute(function, "alwaysinline");
            bodies->failed |= !add_counting(function, profiles, &body);
            counts_size += body.entry_gate ? 0 : counts_size_of(&body); /* a continuation shares its method's */
        }
        if (member->is_emitted)
            buffer_append(bodies, &body, sizeof body);
    }
    prepare_crossings(plan);
    bool is_guarded = false;
    if (plan->tier == TIER_OPTIMISED && !bodies->failed)
        bodies->failed |= !guard_members(plan, continuation, &is_guarded);
    locate_added_calls(plan->units.sources->batch.module);
    if (plan->highest_count)
        add_summary(plan->units.sources->batch.module, plan->hot_count, plan->highest_count);
    return is_guarded || counts_size > flag_size ? counts_size : 0;
}

static struct compile_options options_for(const struct plan *plan) {
    static const struct compile_options by_tier[] = {
        [TIER_FIRST] = {.optimisation = OPTIMISE_O0},
        [TIER_PROFILING] = {.optimisation = OPTIMISE_O1, .passes = "function(sroa,early-cse)"},
        [TIER_OPTIMISED] = {.optimisation = OPTIMISE_O3, .passes = "pgo-icall-prom,default<O3>"},
    };
    struct compile_options options = by_tier[plan->tier];
    struct unit_ir *home = plan->units.sources->ir;
    options.cpu = home->header->cpu;
    options.aligns_jumps = plan->tier == TIER_OPTIMISED && this_cpu_has_slow_jumps();
    options.is_plain = plan->tier == TIER_FIRST;
    FOR_EACH (const struct member, member, &plan->members) {
        if (plan->tier == TIER_OPTIMISED)
            break;
        LLVMValueRef function = unit_ir_function(home, member->link);
        /* The load has turned tail recursion into a loop, unless it left the function unread. */
        bool recurses = home->header->flags & SNAPSHOT_IS_UNREAD && has_tail_recursion(function);
        options.passes = recurses ? "function(sroa,early-cse,tailcallelim)" : options.passes;
        options.is_plain = options.is_plain && !recurses && !has_labels(function);
    }
    return options;
}

static bool has_computed_goto(const struct plan *plan) {
    FOR_EACH (const struct member, member, &plan->members)
        if (member->is_emitted && has_labels(unit_ir_function(member->source->ir, member->link)))
            return true;
    return false;
}

/* LLVM joins a function's computed gotos, and by default copies that jump back into the cases only if there are few. A
 * jump for each case is predicted better, and saves the jump to the shared one. The option holds for the whole process.
 */
static void copy_dispatch_into_cases(bool copies) {
    const char *words[] = {"thaw", copies ? "-tail-dup-succ-size=256" : "-tail-dup-succ-size=16"};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, NULL);
}

static int compile_members(struct compiler *compiler, struct plan *plan, int64_t start, struct buffer *parcel) {
    struct compile_options options = options_for(plan);
    enum batch_use use = options.is_plain               ? FOR_PLAIN_OBJECT
                         : plan->tier == TIER_OPTIMISED ? FOR_OPTIMISER
                                                        : FOR_CODE_GENERATOR;
    const struct source *home = plan->units.sources;
    const char *name = home->ir->name;
    struct buffer bodies = {0}, image = {0};
    bool is_interpreter = plan->tier == TIER_OPTIMISED && has_computed_goto(plan);
    if (is_interpreter)
        copy_dispatch_into_cases(true);
    FOR_EACH_SOURCE (source, &plan->units)
        bodies.failed = bodies.failed || !batch_begin(source->ir, use, home->batch.module, &source->batch);
    uint32_t counts_size = bodies.failed ? 0 : fill_batch(plan, &bodies);
    FOR_EACH_SOURCE (source, &plan->units)
        bodies.failed |= !batch_end(&source->batch);
    int status = bodies.failed ? fail_out_of_memory()
                               : compiler_run_module(compiler, name, home->batch.module, &options, &image);
    LLVMDisposeModule(home->batch.module);
    if (is_interpreter)
        copy_dispatch_into_cases(false);
    struct object object;
    if (!status &&
        !(status = (options.is_plain ? object_open_plain : object_open)(name, image.bytes, image.size, &object))) {
        uint64_t microseconds = (uint64_t)(read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / MICROSECOND;
        status = write_parcel(&plan->units, &object, &bodies, counts_size, microseconds, parcel);
        object_close(&object);
    }
    buffer_free(&bodies);
    buffer_free(&image);
    return status;
}

int compile_batch(struct compiler *compiler, struct unit_ir *ir, struct order *order, struct buffer *parcel) {
    int64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    struct plan plan;
    int status = plan_batch(ir, order, &plan);
    if (!status)
        status = compile_members(compiler, &plan, start, parcel);
    plan_free(&plan);
    return status;
}
