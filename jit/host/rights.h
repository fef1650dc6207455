/*
 * A helper has the rights of the thread that started it, and may serve a thread only while that has the same ones.
 * Nothing here takes a lock, calls malloc() or changes errno.
 */
#ifndef THAW_JIT_HOST_RIGHTS_H
#define THAW_JIT_HOST_RIGHTS_H

#include "base/digest.h"

#include <sys/types.h>

struct rights {
    struct digest digest; /* of ids, groups, capabilities, seccomp filters, root, namespaces and security label */
    bool is_known;        /* false without /proc, or without a free descriptor */
    bool may_use_landlock;
};

/* Reads the rights of the calling thread. */
struct rights rights_read(void);

/* Unknown rights never compare equal. */
bool rights_are_same(const struct rights *now, const struct rights *before);

/* Whether a helper that was started with the rights `before` has none that the calling thread lacks `now`. */
bool rights_allow_helper(const struct rights *now, const struct rights *before, pid_t helper);

/* For a child that is about to run a helper: execve() gives back what the thread has only set aside, such as root's
 * capabilities. Returns 0 or an errno value. */
int rights_give_up_dormant(void);

#endif
