/* Compiles some methods of a snapshot into a parcel, through the one pipeline. */
#ifndef THAW_AOTC_TIERS_RECOMPILE_H
#define THAW_AOTC_TIERS_RECOMPILE_H

#include "aotc/compile.h"
#include "aotc/tiers/counting.h"

/* What the caller knows of one link. */
struct method_knowledge {
    struct measurement measurement; /* no slots if it has none */
    bool has_code;                  /* so it is not compiled along with a caller in the first tier */
    bool must_be_called;            /* it is replaced or interposed, and so cannot be inlined */
};

struct order {
    enum tier tier;
    uint32_t *links; /* separable ones, which this sorts and takes from the front */
    size_t count;
    const struct method_knowledge *knowledge; /* by link */
    bool is_alone;                            /* compile no likely callees */
};

/* Compiles the next batch of the order, the hottest methods first, and appends its parcel. The batch is taken off the
 * order even if it fails. */
int compile_batch(struct compiler *compiler, struct original *original, struct order *order, struct buffer *parcel);

#endif
