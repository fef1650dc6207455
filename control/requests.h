/* What a process does for its clients. Only the server's thread calls these. */
#ifndef THAW_CONTROL_REQUESTS_H
#define THAW_CONTROL_REQUESTS_H

#include "format/control.h"

/* Each appends the payload of its reply. */
int serve_status(const struct request *request, struct buffer *reply);
int serve_trim(const struct request *request, struct buffer *reply);
int serve_trace(const struct request *request, struct buffer *reply);
int serve_stop_tracing(const struct request *request, struct buffer *reply);
int serve_patch(const struct request *request, struct buffer *reply);
int serve_revert(const struct request *request, struct buffer *reply);

size_t patch_count(void);

/* Held while methods are switched, so that a fork child finds all of a change or none. No code of the program's runs
 * under it but its allocator. */
void changes_lock(void);
void changes_unlock(void);

#endif
