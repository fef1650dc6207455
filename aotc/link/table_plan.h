/*
 * Decides which methods of a packed module are dormant, and puts the table in a new order, so that the entries which
 * ld.so must relocate lie side by side. pagein/call/dormant.h is the runtime's part.
 *
 * Stubs stay where they are: without relocations, nobody can find every use of a function's address. For the same
 * reason a dormant method's stub is closed and not removed, so that it still works if its address is called.
 */
#ifndef THAW_AOTC_LINK_TABLE_PLAN_H
#define THAW_AOTC_LINK_TABLE_PLAN_H

#include "aotc/link/layout.h"
#include "aotc/link/pointers.h"

/* In the order in which they lie in the new table. */
enum wakefulness { METHOD_KEPT, METHOD_AWAKE, METHOD_DORMANT };

struct planned_entry {
    uint64_t stub;
    uint32_t new_index;
    enum wakefulness state;
    bool is_fixed; /* pinned code calls through it, so it keeps its index */
};

struct table_plan {
    const struct linked_module *module;
    const struct pointers *pointers;
    struct planned_entry *entries; /* by old index */
    uint32_t *old_index;           /* by new index */
    uint64_t first_page, end_page; /* of the stubs that may be closed; equal if the table stays as it is */
    uint32_t awake_count, mapped_limit;
};

/* Starts with every method dormant that may be. Free the plan, also after a failure. */
int table_plan_start(const struct linked_module *module, const struct pointers *pointers, struct table_plan *out);
void table_plan_free(struct table_plan *plan);

static inline bool table_plan_reorders(const struct table_plan *plan) {
    return plan->first_page < plan->end_page;
}

void table_plan_keep(struct table_plan *plan, uint32_t index);

/* `site` is the offset of a displacement in the code of a body that stays mapped. */
void table_plan_note_site(struct table_plan *plan, struct body_part code, uint32_t site);

/* Gives each entry its new index, and changes the relocations and the stubs to match. Fills `open_stubs`. */
int table_plan_apply(struct table_plan *plan, struct buffer *open_stubs);

/* Makes a displacement that reaches an entry follow it to its new index. */
void table_plan_redirect_site(const struct table_plan *plan, struct body_part code, uint32_t site);

#endif
