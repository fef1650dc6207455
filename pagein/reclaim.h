/* Acting on a proof: freeing idle bodies, coldest first, and closing the gaps that they leave. Needs the lock. */
#ifndef THAW_PAGEIN_RECLAIM_H
#define THAW_PAGEIN_RECLAIM_H

#include "pagein/state.h"

/* Every thread has been checked in `epoch` or later. */
void reclaim(struct goal goal, uint64_t epoch);

/* Gives the kernel the working memory and file pages that page-in has used. */
void reclaim_working_memory(void);

#endif
