/* Getting a body's tokens from wherever its record is, and keeping those of loaded modules. Needs the lock. */
#ifndef THAW_PAGEIN_ZONE_STORE_H
#define THAW_PAGEIN_ZONE_STORE_H

#include "pagein/state.h"

/* `bytes` are SCRATCH_TOKENS. */
struct tokens {
    const uint8_t *bytes;
    size_t size;
    uintptr_t anchor;
    struct body_shape shape;
};

/* THAW_ENOMEM, or THAW_EINVAL for a view that makes no sense. */
int store_encode(const struct body_view *view, uintptr_t anchor, struct tokens *out);

/* False if memory ran out. A damaged record ends the process: its caller has no code to run. */
bool store_fetch(const struct method *method, struct tokens *out);

/* Where a mapped method's body lies in its file's pages, and its size. */
uintptr_t store_mapped_body(const struct method *method, uint32_t *size);

/* Gives the method a compressed record. */
bool store_keep_tokens(struct method *method, const struct tokens *tokens);

/* Gives it only the sites of `resident`, its body in the zone: most code is never evicted, and pays no more. */
bool store_keep_sites(struct method *method, const struct body_view *resident);

/* Makes sure that the body can be had again once its block is freed. False if it must stay. */
bool store_stash(struct method *method);

void store_forget(struct method *method);

#endif
