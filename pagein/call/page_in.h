/* Making a method callable. Needs the lock. */
#ifndef THAW_PAGEIN_CALL_PAGE_IN_H
#define THAW_PAGEIN_CALL_PAGE_IN_H

#include "pagein/proof/threads.h"

/* Starts as {0} but for the caller's `sp`. */
struct page_in {
    struct caller caller;
    enum { POLICY_NOT_ASKED, POLICY_ASKED, ZONE_EMPTIED } progress;
    int64_t cost;
    int status; /* a THAW_E* code, once it is done */
};

/* Part of a job_step: brings in the body of a method that has one, and publishes it unless it is redirected. */
int64_t page_in_step(struct page_in *job, struct method *method);

#endif
