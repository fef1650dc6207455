/* Makes a function count what it does, and later turns those counts into what LLVM's optimiser reads. */
#ifndef THAW_JIT_COMPILE_COUNTING_H
#define THAW_JIT_COMPILE_COUNTING_H

#include "format/parcel.h"
#include "jit/compile/unit_ir.h"

#define COUNTS_SYMBOL "thaw.counts"

/* Returns the symbol at the start of a parcel's counts, and declares it on first use. */
LLVMValueRef counts_symbol(LLVMModuleRef module);

/* The slots of one method's method_counts. A site's target is a link plus one, or 0. */
struct measurement {
    const uint64_t *slots;
    uint32_t slot_count;
};

/* Counts calls and back edges, and if `profiles`, branches and indirect calls too, and adds gates (gates.h). Takes the
 * body's `counts_offset`, and sets its numbers of slots, sites and gates. If the body has an `entry_gate`, this also
 * makes the function a continuation. False if memory ran out. */
bool add_counting(LLVMValueRef function, bool profiles, struct parcel_body *body);

/* For an optimised function. Adds the gates of the blocks that are flagged, and clears those flags; a NULL `is_rare`
 * adds none. Like add_counting(), it may make a continuation. Returns the function that has the blocks, or NULL if
 * memory ran out. */
LLVMValueRef add_rare_gates(LLVMValueRef function, bool *is_rare, struct parcel_body *body);

/* Returns the first instruction after the phis, the landing pad and the allocas, which must stay at the start. */
LLVMValueRef first_free_place(LLVMBasicBlockRef block);

/* The order of a function's slots: indirect call sites, blocks, then the branches that block counts cannot
 * determine. */
struct slot_layout {
    struct flow flow;
    uint32_t site_count, first_block, first_branch, slot_count;
};

/* False if memory ran out. Free the flow either way. */
bool lay_out_slots(LLVMValueRef function, struct slot_layout *out);
bool is_indirect_call(LLVMValueRef instruction);
/* Whether a block ends in a two-way branch whose successors both have other predecessors. */
bool needs_branch_slot(const struct flow *flow, uint32_t block);

/* weights.c. The measurement must fit the layout. */
void add_weights(struct batch *batch, LLVMValueRef function, const struct slot_layout *layout, const uint64_t *slots);
/* The function that an indirect call's weights have the optimiser test for, or NULL. */
LLVMValueRef likeliest_target(LLVMValueRef call);
/* Takes those weights away. */
void forget_targets(LLVMValueRef call);
/* Says that a conditional branch never goes to its first successor. */
void weigh_as_never_taken(LLVMValueRef branch);
/* Says which counts are hot: the inliner ignores weights without this. */
void add_summary(LLVMModuleRef module, uint64_t hot_count, uint64_t highest_count);

/* target.c. Lets the function use this CPU's instructions, if that changes neither its ABI nor its results. `cpu` is
 * that of functions that name none. */
void target_this_cpu(LLVMValueRef function, const char *cpu);
/* Whether this CPU has Intel's JCC erratum, which slows a jump that crosses or ends at a 32-byte boundary. */
bool this_cpu_has_slow_jumps(void);

#endif
