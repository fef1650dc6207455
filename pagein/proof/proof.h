/*
 * The proof that unreachable bodies are idle. Needs the lock. One is under way at a time, and it has two parts:
 *
 *  1. Every thread is checked (threads.h). That covers the frames on threads' stacks.
 *  2. All memory is scanned (memory_scan.h). That covers the frames of parked fibers.
 *
 * If no thread ran from its check to the end of the scan, or to the fork of a forked scan (forked_scan.h), the proof is
 * exact. So running threads are held for that time. A sleeping thread cannot be held, and one that wakes may resume a
 * fiber. The return address that it used stays on the stack until the body's next call writes another, and so still
 * shows, unless the body covers it. Such a proof therefore counts only when a second one agrees.
 */
#ifndef THAW_PAGEIN_PROOF_PROOF_H
#define THAW_PAGEIN_PROOF_PROOF_H

#include "pagein/proof/threads.h"

bool proof_is_under_way(void);

/* Starts a new epoch. The bodies that are unreachable by now are the ones to be proved idle. */
void proof_begin(void);

/* Takes the proof as far as it can go now; success shows in `pager.proved_epoch`. It stays under way while threads are
 * awaited or a forked scan runs. */
struct obstacle proof_advance(struct caller *caller, struct means means, enum hold hold);

/* Drops all that belonged to the parent's proof. */
void proof_forget_after_fork(void);

#endif
