/* The helpers of this process. Each serves one compile at a time. */
#ifndef THAW_JIT_HOST_POOL_H
#define THAW_JIT_HOST_POOL_H

#include "jit/host/rights.h"
#include "jit/protocol/messages.h"

struct helper {
    int socket;
    pid_t pid;   /* 0 if this slot has no helper */
    ino_t inode; /* of the socket: the host may have closed the descriptor, and opened something else */
    dev_t device;
    struct rights rights;   /* of the thread that started it */
    uint32_t runtime_count; /* how many it has been sent */
    bool is_kept;           /* it has been told to stay */
    bool is_taken;
    bool is_fresh; /* it was started for the compile that has taken it */
};

/* Waits for a helper to be free, or starts one, that has the calling thread's rights.
 * `name` is what it is wanted for. The settings have been read. Returns THAW_ECANCELED with no message.
 * The deadline's time only ends the wait for the fork server. */
int pool_take(const char *name, struct deadline deadline, struct helper **out);

enum helper_fate { HELPER_STAYS, HELPER_LEAVES, HELPER_IS_STUCK, HELPER_WAS_GONE };

void pool_return(struct helper *helper, enum helper_fate fate);

/* Says whether one helper is to stay while it is idle. Starts that one now, and does not wait for it to be ready. */
int pool_keep_helper(bool keeps);

#endif
