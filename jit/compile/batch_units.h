/*
 * The units from which one batch takes functions: its home unit, and the foreign units whose methods it inlines.
 * Batch-wide link numbers run through the home's links, and then through each foreign unit's.
 *
 * Each unit has its own declarations in the batch, whatever their names, so only the linker decides what a name means.
 * That is sound because the optimiser cannot follow a value from one unit's code into another's: see fences.h. The
 * exceptions are a few library functions that LLVM must know by name, which extract.c lists.
 */
#ifndef THAW_JIT_COMPILE_BATCH_UNITS_H
#define THAW_JIT_COMPILE_BATCH_UNITS_H

#include "jit/compile/order.h"

struct source {
    struct unit_ir *ir; /* NULL for a foreign unit that cannot join */
    const struct known_unit *unit;
    bool *is_member; /* by link */
    bool has_members;
    struct batch batch;
};

/* A call to a function of a foreign unit. Its links are batch-wide numbers. */
struct crossing {
    LLVMValueRef call;
    uint32_t caller;
    struct parcel_crossing links;
};

struct batch_units {
    struct source sources[1 + PARCEL_FOREIGN_LIMIT]; /* the home, then the foreign units in the order of their links */
    uint32_t source_count, link_count;
    struct buffer crossings;
};

#define FOR_EACH_SOURCE(source, units)                                                                                 \
    for (__typeof__(*(units)->sources) *(source) = (units)->sources;                                                   \
         (source) < (units)->sources + (units)->source_count; (source)++)                                              \
        if ((source)->ir)

/* Returns false if memory ran out. Close it either way, and before the home is closed or reopened. */
bool batch_units_open(struct unit_ir *home, const struct known_unit *unit, struct batch_units *out);
void batch_units_close(struct batch_units *units);

/* Returns NULL if the unit is the home, was compiled too differently from it, or cannot be read. */
struct source *batch_units_add_foreign(struct batch_units *units, const struct known_unit *unit);

/* Returns the unit that has a batch-wide link, and renumbers `*link` for that unit. */
struct source *batch_units_source_of(const struct batch_units *units, uint32_t *link);
/* Returns the snapshot's record of a batch-wide link, or NULL for NAME_ABSENT. */
const struct snapshot_link *batch_units_link(const struct batch_units *units, uint32_t link);
/* Returns the batch-wide link of one of the batch's symbols, or NAME_ABSENT. */
uint32_t batch_units_link_of_symbol(const struct batch_units *units, const char *symbol);

#endif
