/* Acting on a proof: freeing idle bodies, coldest first, and closing the gaps that they leave. Needs the lock. */
#ifndef THAW_PAGEIN_EVICT_RECLAIM_H
#define THAW_PAGEIN_EVICT_RECLAIM_H

#include "pagein/state.h"

/* After a proof has succeeded. */
void reclaim(struct goal goal);

/* Frees bodies that earlier proofs found idle. Returns whether that has met the goal. */
bool reclaim_for_budget(struct goal goal);

/* Gives the kernel the working memory and file pages that page-in has used. */
void reclaim_working_memory(void);

#endif
