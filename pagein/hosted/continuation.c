/* A continuation's state is like that of a superseded body (renew.c), but for its hold. */
#include "pagein/continuation.h"

#include "pagein/call/lock.h"
#include "pagein/call/method.h"
#include "pagein/zone/body.h"

#include <thaw/thaw.h>

struct job {
    struct method *method, *continuation;
    const struct body_view *body;
    int status;
};

/* pager_prune_superseded() frees the state. */
static int64_t drop(void *argument) {
    struct method *continuation = argument;
    body_release(continuation);
    store_forget(continuation);
    continuation->holds = 0;
    return 0;
}

static int64_t add(void *argument) {
    struct job *job = argument;
    const struct method *method = job->method;
    /* A debugger's breakpoints are in the body that there is. */
    job->status = debugger_holds_bodies() ? THAW_EFIXED : THAW_ENOMEM;
    struct method *continuation =
        job->status == THAW_EFIXED ? NULL : method_create(table_of(method), method->index, 0, (struct record_ref){0});
    if (!continuation)
        return 0;
    continuation->holds = 1;
    continuation->stub = method->stub;
    continuation->body_ran = true;
    job->status = body_keep(continuation, job->body, false);
    if (!job->status && !continuation->block)
        job->status = THAW_ELIMIT;
    if (job->status)
        drop(continuation);
    job->continuation = continuation;
    return 0;
}

int pager_add_continuation(struct method *method, const struct body_view *body, struct method **out) {
    struct job job = {method, .body = body};
    run_locked(add, &job);
    if (!job.status)
        *out = job.continuation;
    return job.status;
}

void pager_drop_continuation(struct method *continuation) {
    run_locked(drop, continuation);
}
