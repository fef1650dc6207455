/* The host's side of bringing a helper to a mailbox. Nothing here calls malloc() or changes errno. */
#ifndef THAW_JIT_HOST_TIERS_LAUNCH_H
#define THAW_JIT_HOST_TIERS_LAUNCH_H

#include "jit/host/rights.h"

/* Creates and maps a private System V segment, which goes with its last user. Returns NULL on failure. */
void *segment_open(size_t size, int *id);

/* Starts a helper with the calling thread's rights. Returns its pid, or 0. */
pid_t launch_own_helper(int mailbox);

/* The next three are for use under the lock of first calls. */

/* Starts the starter, unless it runs already. See starter.h. */
void launch_starter(void);
/* Whether these are the rights of the last lazy load, so that the thread can probably start its own helper. */
bool has_rights_of_load(const struct rights *rights);
/* Has the starter start a confined helper, and waits until that has attached. A mailbox that `is_from_load` lies in the
 * starter's IPC namespace, where the host may be unable to count its users. */
bool launch_confined_helper(int mailbox, bool is_from_load);

#endif
