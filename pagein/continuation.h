/*
 * The part of pager.h for continuations: bodies that take over a call in mid-loop (jit/compile/gates.h).
 *
 * No entry leads to a continuation. Superseded bodies of its method call it by its address, so it is held in its place.
 * It needs no proof of its own, since the frame of such a body lies beneath each of its frames.
 */
#ifndef THAW_PAGEIN_CONTINUATION_H
#define THAW_PAGEIN_CONTINUATION_H

#include "pagein/pager.h"

/* Writes the body to the zone, where tools see it under the method's name. `*out` stands for it, and
 * pager_describe_method() gives its address. */
int pager_add_continuation(struct method *method, const struct body_view *body, struct method **out)
    PAGER_API(add_continuation);

/* Frees it at once. The method must have no superseded body left. */
void pager_drop_continuation(struct method *continuation) PAGER_API(drop_continuation);

#endif
