/* Gives one patch, or one revert, to a tree of processes: to all or to none. See control/patch/transaction.h. */
#ifndef THAW_CLI_REMOTE_TRANSACTION_H
#define THAW_CLI_REMOTE_TRANSACTION_H

#include "cli/remote/group.h"
#include "cli/remote/lines.h"

struct change {
    struct buffer trial, request; /* whole messages; the first is a dry run */
    bool is_revert, is_dry_run;

    struct lines lines;   /* what the processes said of it */
    size_t process_count; /* that were changed, or in a dry run would be */
};

/* Asks the members that have no state. Each gets its own executable too, which it may no longer be able to open. */
void send_change(struct group *group, const struct buffer *request);

/* Reports a failure, after which every process is as it was. */
int transact(struct group *group, struct change *change);

#endif
