/* One request to a helper, and its reply. */
#ifndef THAW_JIT_HOST_EXCHANGE_H
#define THAW_JIT_HOST_EXCHANGE_H

#include "jit/protocol/messages.h"
#include "loader/api/load.h"

/* Starts as {0}. */
struct reply {
    uint32_t flags;
    struct buffer warnings, product;
};

/* Deliver the reply also after a failure. */
int compile_in_helper(const struct compile_job *job, uint32_t request_flags, struct reply *reply);

/* Frees the reply. Unless `status` is a failure, its product becomes `*out` and its warnings are appended first.
 * Returns `status`. */
int reply_deliver(int status, struct reply *reply, struct buffer *out, struct buffer *warnings);

/* Appends the text of the job's request. */
void describe_request(const struct compile_job *job, const char *folder, struct buffer *text);

/* Returns THAW_ECANCELED, with a message. */
int report_cancelled(const struct compile_job *job);

#endif
