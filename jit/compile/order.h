/* What a helper is asked to compile, and what it is told for that. Nothing here calls LLVM. */
#ifndef THAW_JIT_COMPILE_ORDER_H
#define THAW_JIT_COMPILE_ORDER_H

#include "jit/compile/counting.h"

/* What the caller knows of one link. */
struct method_knowledge {
    struct measurement measurement; /* no slots if it has none */
    uint8_t generation;             /* of the code that it is to get */
    uint8_t measured_generation;    /* of its latest profile */
    bool has_code;                  /* so it is not compiled along with a caller in the first tier */
    bool must_be_called;            /* it is replaced or interposed, and so cannot be inlined */
    bool was_cold;                  /* in an earlier run */
};

struct known_unit {
    const struct snapshot_header *snapshot;   /* NULL unless it has foreign links */
    const struct method_knowledge *knowledge; /* by link */
    const struct foreign_link *foreign_links; /* by link; NULL if it is compiled on its own */
};

struct order {
    enum tier tier;
    uint32_t *links; /* separable links; compiling sorts them, and takes them from the front */
    size_t count;
    const struct known_unit *unit;
    const struct known_unit *units; /* all that foreign links can name, this one included */
    uint32_t unit_count;
    uint16_t entry_gate; /* if not 0, the one link is to get a continuation: see struct parcel_body */
    bool is_alone;       /* compile no likely callees */
    bool is_ranked;
};

/* Returns the foreign unit to whose method a link leads, or NULL. Renumbers `*link` for that unit. */
static inline const struct known_unit *follow_link(const struct order *order, const struct known_unit *from,
                                                   uint32_t *link) {
    if (!from->foreign_links || *link >= from->snapshot->link_count)
        return NULL;
    struct foreign_link foreign_link = from->foreign_links[*link];
    const struct known_unit *to =
        foreign_link.unit - 1 < order->unit_count ? &order->units[foreign_link.unit - 1] : NULL;
    *link = foreign_link.link;
    return to && to != from && to->foreign_links && *link < to->snapshot->link_count ? to : NULL;
}

#endif
