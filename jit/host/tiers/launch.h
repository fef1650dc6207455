/* The host's side of bringing a helper to a mailbox. Nothing here calls malloc() or changes errno. */
#ifndef THAW_JIT_HOST_TIERS_LAUNCH_H
#define THAW_JIT_HOST_TIERS_LAUNCH_H

#include "jit/host/rights.h"
#include "jit/protocol/starter.h"

/* A fork child inherits the segments, and so shares its parent's starter. The lock of first calls guards this. */
extern struct starter {
    struct starter_inbox *inbox; /* NULL before the first lazy load */
    const struct starter_outbox *outbox;
    int segment; /* the inbox's */
    uid_t user;
    int64_t started;
} starter;

/* Creates and maps a private System V segment, which goes with its last user. `flags` are for shmat(). Returns NULL on
 * failure. */
void *segment_open(size_t size, int flags, int *id);

/* Starts a helper with the calling thread's rights. Returns its pid, or 0. */
pid_t launch_own_helper(int mailbox);

/* The rest is for use under the lock of first calls. */

/* Starts the starter, unless it runs already. Returns false if there is no shared memory for it. */
bool launch_starter(void);
/* Whether it runs, or may yet. */
bool has_starter(void);
/* Whether the calling thread is known to have left the starter's IPC namespace. */
bool is_apart_from_starter(void);
/* Whether these are the rights of the last lazy load, so that the thread can probably start its own helper. */
bool has_rights_of_load(const struct rights *rights);
/* Has the starter start a confined helper, and waits until that has attached. A mailbox that `is_from_load` lies in the
 * starter's IPC namespace, where the host may be unable to count its users. */
bool launch_confined_helper(int mailbox, bool is_from_load);

#endif
