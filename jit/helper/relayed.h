/* A helper's end of a line of the relay (jit/protocol/relay.h). Its mailbox is private memory. */
#ifndef THAW_JIT_HELPER_RELAYED_H
#define THAW_JIT_HELPER_RELAYED_H

#include "jit/protocol/mailbox.h"

/* Tells the starter that the helper is ready for requests. */
bool relayed_greet(void);
/* Waits for the next request, and puts it in a new mailbox in place of `*mailbox`. False once the line is closed. */
bool relayed_receive(struct mailbox **mailbox);
/* Sends the mailbox's status and replies. */
void relayed_answer(const struct mailbox *mailbox);
/* Safe in a signal handler. */
bool relayed_is_open(void);

#endif
