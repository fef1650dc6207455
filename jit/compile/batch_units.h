/*
 * The units that one batch takes functions from: its own, and the guests whose methods it inlines. Each unit has its
 * own declarations in the batch, whatever their names, so only the linker ever decides what a name means. That is sound
 * because no value passes from one unit's code to another's in the optimiser's sight: see fences.h.
 */
#ifndef THAW_JIT_COMPILE_BATCH_UNITS_H
#define THAW_JIT_COMPILE_BATCH_UNITS_H

#include "jit/compile/order.h"

struct source {
    struct unit_ir *ir; /* NULL for a guest that cannot join */
    const struct known_unit *unit;
    bool *is_member; /* by link */
    bool has_members;
    struct batch batch;
};

/* A call that is to lead into a guest's function. The links are in the party's numbering. */
struct crossing {
    LLVMValueRef call;
    uint32_t caller;
    struct parcel_crossing links;
};

struct batch_units {
    struct source sources[1 + PARCEL_FOREIGN_LIMIT]; /* the home, then the guests in the order of their links */
    uint32_t source_count, link_count;
    struct buffer crossings;
};

#define FOR_EACH_SOURCE(source, units)                                                                                 \
    for (__typeof__(*(units)->sources) *(source) = (units)->sources;                                                   \
         (source) < (units)->sources + (units)->source_count; (source)++)                                              \
        if ((source)->ir)

/* False if memory ran out. Close it either way, and before the home is closed or reopened. */
bool batch_units_open(struct unit_ir *home, const struct known_unit *unit, struct batch_units *out);
void batch_units_close(struct batch_units *units);

/* NULL if the unit is the home, was compiled too differently from it, or cannot be read. */
struct source *batch_units_add_foreign(struct batch_units *units, const struct known_unit *unit);

/* The source of a link in the party's numbering, which becomes that source's own. */
struct source *batch_units_source_of(const struct batch_units *units, uint32_t *link);
/* Likewise numbered. NULL for NAME_ABSENT. */
const struct snapshot_link *batch_units_link(const struct batch_units *units, uint32_t link);
/* The link of a batch's symbol, or NAME_ABSENT. */
uint32_t batch_units_link_of_symbol(const struct batch_units *units, const char *symbol);

#endif
