/* Has the programs that the helper starts run under observer.c, and makes a manifest of what they saw. */
#ifndef THAW_JIT_HELPER_OBSERVING_H
#define THAW_JIT_HELPER_OBSERVING_H

#include "base/buffer.h"

struct observing {
    int library, log;
};

/* Returns false if it cannot, which only costs later runs their time. */
bool observing_begin(struct observing *observing);

/* Leaves `manifest` empty unless the run could be repeated. */
void observing_end(const struct observing *observing, struct buffer *manifest);

#endif
