/* Points at which a test build can force a race. Random stress is known to miss these. */
#ifndef THAW_PAGEIN_PROOF_RACE_H
#define THAW_PAGEIN_PROOF_RACE_H

#include <stdbool.h>

enum race_point {
    RACE_BODY_WRITTEN,    /* a body is in the zone and not yet published */
    RACE_THREAD_LISTED,   /* a hook that returns true hides the thread, as the kernel can */
    RACE_THREAD_OBSERVED, /* a thread was seen blocked, and its stack is not yet scanned */
    RACE_MEMORY_SCAN,     /* every thread was seen to be still, and the memory is not yet scanned */
};

#ifdef THAW_RACE_HOOKS
/* The test defines it. Runs under the pager's lock. */
bool race_hook(enum race_point point, int tid);
#else
static inline bool race_hook(enum race_point point, int tid) {
    (void)point;
    (void)tid;
    return false;
}
#endif

#endif
