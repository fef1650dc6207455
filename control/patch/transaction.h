/*
 * Makes one change in several processes, in all or in none. Each process switches its methods, but keeps the change
 * *provisional* until there is a verdict: one word in memory that the command and all the processes share. The command
 * sets it to "committed". Anyone else who finds it open and cannot wait, as when the command has died, sets it to
 * "aborted". Only the first of them succeeds. The mapping passes to fork children, so they follow the verdict too.
 *
 * Only the server's thread calls these.
 */
#ifndef THAW_CONTROL_PATCH_TRANSACTION_H
#define THAW_CONTROL_PATCH_TRANSACTION_H

#include "base/buffer.h"

/* Serves REQUEST_TAKE_PART. `descriptor` is 0 if none came with it. */
int transaction_join(int descriptor, struct buffer *reply);
bool transaction_is_open(void);

/* Keeps or undoes the provisional change and leaves the transaction, if there is a verdict. If the change cannot be
 * undone yet, this fails, and a later call tries again. */
int transaction_follow(void);
/* The same, but it does not wait: with no verdict yet, a process that has made the change aborts it for all. */
int transaction_leave(void);

/* In a fork child, which no command knows of yet. */
void transaction_inherit(void);

#endif
