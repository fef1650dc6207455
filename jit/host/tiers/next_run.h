/*
 * Orders for the next run: code that only the cache will get, since its module or its process is ending. An unload only
 * adds to a backlog, because it may start no helper. Under the tiers' lock.
 */
#ifndef THAW_JIT_HOST_TIERS_NEXT_RUN_H
#define THAW_JIT_HOST_TIERS_NEXT_RUN_H

#include "jit/host/tiers/mailbox_client.h"

/* Adds the requests of one module, or of all, to the backlog. Unless `is_linked`, a large request is dropped. */
void order_for_next_run(const struct table *module, bool is_linked);
/* Sends a tier's backlog through a client that is closed, if enough has gathered. */
void send_large_backlog(enum tier tier, struct mailbox_client *client);
/* Sends all of the backlog, as the process ends. */
void send_for_next_run(void);

#endif
