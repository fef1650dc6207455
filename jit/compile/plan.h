/* Chooses the functions of one batch: those that were asked for, and the callees to compile or to inline with them. */
#ifndef THAW_JIT_COMPILE_PLAN_H
#define THAW_JIT_COMPILE_PLAN_H

#include "jit/compile/batch_units.h"

struct member {
    struct source *source;
    uint32_t link;
    bool is_emitted;
    double likelihood; /* that it is called, given that the first member is */
};

struct plan {
    const struct order *order;
    enum tier tier;
    struct batch_units units;
    struct buffer members;
    uint64_t size, size_limit, hot_count, highest_count;
};

/* Takes the batch off the order even if it fails. Free the plan either way. */
int plan_batch(struct unit_ir *ir, struct order *order, struct plan *out);
void plan_free(struct plan *plan);

/* Returns the member's counters, or NULL unless it ran and they fit this IR. Free the layout's flow either way. */
const uint64_t *slots_of(struct member member, LLVMValueRef function, struct slot_layout *layout);

/* Whether the address of any of the function's blocks is taken. */
bool has_labels(LLVMValueRef function);

#endif
