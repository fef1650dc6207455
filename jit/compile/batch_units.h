/*
 * The units that one batch takes functions from: its own, and the guests whose methods it inlines. Each unit has its
 * own declarations in the batch, whatever their names, so only the linker ever decides what a name means. That is sound
 * because no value passes from one unit's code to another's in the optimiser's sight: see fences.h.
 */
#ifndef THAW_JIT_COMPILE_BATCH_UNITS_H
#define THAW_JIT_COMPILE_BATCH_UNITS_H

#include "jit/compile/order.h"

struct source {
    struct original *original; /* NULL for a guest that cannot join */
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

struct party {
    struct source sources[1 + PARCEL_GUEST_LIMIT]; /* the home, then the guests in the order of their links */
    uint32_t source_count, link_count;
    struct buffer crossings;
};

#define FOR_EACH_SOURCE(source, party)                                                                                 \
    for (__typeof__(*(party)->sources) *(source) = (party)->sources;                                                   \
         (source) < (party)->sources + (party)->source_count; (source)++)                                              \
        if ((source)->original)

/* False if memory ran out. Close it either way, and before the home is closed or reopened. */
bool party_open(struct original *home, const struct known_unit *unit, struct party *out);
void party_close(struct party *party);

/* NULL if the unit is the home, was compiled too differently from it, or cannot be read. */
struct source *party_invite(struct party *party, const struct known_unit *unit);

/* The source of a link in the party's numbering, which becomes that source's own. */
struct source *party_source_of(const struct party *party, uint32_t *link);
/* Likewise numbered. NULL for NAME_ABSENT. */
const struct snapshot_link *party_link(const struct party *party, uint32_t link);
/* The link of a batch's symbol, or NAME_ABSENT. */
uint32_t party_link_of_symbol(const struct party *party, const char *symbol);

#endif
