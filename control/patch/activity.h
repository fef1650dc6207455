/*
 * Samples which methods the other threads are running, without stopping them. The result is approximate, so it decides
 * only warnings and when to switch methods. No code is freed because of it.
 */
#ifndef THAW_CONTROL_PATCH_ACTIVITY_H
#define THAW_CONTROL_PATCH_ACTIVITY_H

#include "base/buffer.h"

struct activity {
    struct buffer places; /* of uintptr_t, sorted: where threads are or will return to */
    int unseen_thread;    /* one that never stood still for long enough, or 0 */
    bool is_blind;        /* none was seen, since /proc is missing or closed to the process */
};

/* Takes a few tenths of a second at most. Free `out` also after a failure. */
int activity_sample(struct activity *out);
void activity_free(struct activity *activity);

/* Tells whether a thread is in the method's original code, even if the method has been replaced. */
bool activity_includes(const struct activity *activity, void *method);

#endif
