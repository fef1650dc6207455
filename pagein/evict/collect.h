/*
 * A collection: prove, then free. Needs the lock.
 *
 * When running threads stand in the way it holds a roll call. Every entry is armed and stays so, and each thread that
 * calls one checks itself and waits; since waiting frees its CPU, all that call methods arrive within microseconds.
 * The wait is bounded, and after it the proof stays under way, for threads to answer in passing.
 *
 * Functions that return a time are parts of a job_step: if it is not 0, the job must return it and attend again.
 */
#ifndef THAW_PAGEIN_EVICT_COLLECT_H
#define THAW_PAGEIN_EVICT_COLLECT_H

#include "pagein/proof/threads.h"

/* Answers a roll call, and goes on with the caller's thorough collection if it has one. A job that can collect calls
 * this at the start of every step. */
int64_t collect_attend(struct caller *caller);

/* Frees what `goal` asks for among the bodies that are unreachable, and the retired modules, if pacing.h allows. */
int64_t collect(struct caller *caller, struct goal goal, bool may_wait);

#endif
