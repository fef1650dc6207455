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

/* Free the reply also after a failure. */
int compile_in_helper(const struct compile_job *job, uint32_t request_flags, struct reply *reply);
void reply_free(struct reply *reply);

/* Appends the text of the job's request. */
void describe_request(const struct compile_job *job, const char *folder, struct buffer *text);

/* Returns THAW_ECANCELED, with a message. */
int report_cancelled(const struct compile_job *job);

#endif
