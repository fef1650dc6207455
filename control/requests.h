/* What a process does for its clients. Only the server's thread calls these. */
#ifndef THAW_CONTROL_REQUESTS_H
#define THAW_CONTROL_REQUESTS_H

#include "format/control.h"

/* Each appends the payload of its reply. */
int serve_status(const struct control_request *request, struct buffer *reply);
int serve_compile_failure(const struct control_request *request, struct buffer *reply);
int serve_trim(const struct control_request *request, struct buffer *reply);
int serve_trace(const struct control_request *request, struct buffer *reply);
int serve_stop_tracing(const struct control_request *request, struct buffer *reply);
int serve_patch(const struct control_request *request, struct buffer *reply);
int serve_revert(const struct control_request *request, struct buffer *reply);
int serve_latest_patch(const struct control_request *request, struct buffer *reply);

size_t patch_count(void);
/* In a fork child, takes back a patch that the parent had only begun. */
void patch_forget_unfinished(void);

#define PATCH_UNDER_WAY "another 'thaw patch' is at work on it; try again when that has ended"

/* `descriptor` is 0 if none came with the request. */
int serve_profile(const struct control_request *request, int descriptor);
/* Adds the methods that were under way when a profile began, such as a server's loop, which no call will show. That can
 * take a while, so it follows the reply. */
void profile_running_methods(void);
void profile_stop(void);

/* This lock is held while methods are switched, so that a forked child sees all of a change or none. The only code of
 * the program's that runs under it is the allocator. */
void changes_lock(void);
void changes_unlock(void);

#endif
