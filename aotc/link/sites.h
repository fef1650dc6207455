/* Finds the displacements that leave a linked body, and binds those that are calls. */
#ifndef THAW_AOTC_LINK_SITES_H
#define THAW_AOTC_LINK_SITES_H

#include "format/body/record.h"
#include "format/unit.h"

/* The pointer through which a call to `target` should go, or 0 to leave the call as it is. */
struct call_binder {
    uint64_t (*cell_for)(const void *context, uint64_t target);
    const void *context;
};

/*
 * Replaces `out` with the body's sites, as put_site() writes them. Also rewrites the body's calls.
 * False if a relocation is of a kind that cannot move.
 */
bool find_sites(const struct unit_method *method, struct body_part code, const struct call_binder *binder,
                struct buffer *out);

#endif
