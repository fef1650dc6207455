/* The helpers of this process. Each serves one compile at a time. */
#ifndef THAW_JIT_HOST_POOL_H
#define THAW_JIT_HOST_POOL_H

#include "jit/host/rights.h"

struct helper {
    int socket;
    pid_t pid;   /* 0 if this slot has no helper */
    ino_t inode; /* of the socket: the host may have closed the descriptor, and opened something else */
    dev_t device;
    struct rights rights; /* of the thread that started it */
    bool is_taken;
    bool is_fresh; /* it has served nothing yet */
};

/* Waits for a helper to be free, or starts one, that has the calling thread's rights.
 * `name` is what it is wanted for. The settings have been read. */
int pool_take(const char *name, struct helper **out);

enum helper_fate { HELPER_STAYS, HELPER_LEAVES, HELPER_IS_STUCK };

void pool_return(struct helper *helper, enum helper_fate fate);

#endif
