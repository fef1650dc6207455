/*
 * The memory of which a fork makes no copy: shared memory, and that under MADV_DONTFORK or MADV_WIPEONFORK. The process
 * has to scan it itself. Unless the threads are still from the fork until that is done, a stack could be copied out of
 * it unseen. Needs the lock, and a scan needs private descriptors.
 */
#ifndef THAW_PAGEIN_PROOF_UNINHERITED_H
#define THAW_PAGEIN_PROOF_UNINHERITED_H

#include "pagein/evict/pacing.h"
#include "pagein/proof/threads.h"
#include "pagein/sys/mappings.h"

#define UNINHERITED_SLICE (QUICK_SCAN_SIZE / 4)

/* These two need the mapping's details. */
bool is_inherited(const struct mapping *mapping);
bool may_hold_uninherited_stack(const struct mapping *mapping);

/* Reading the details takes half as long as a fork, so each fork counts on the spans that the last child reported.
 * `were_too_few` says that only a span which was not foreseen made that scan inexact. */
void uninherited_forget_spans(bool were_too_few);
void uninherited_note_span(struct span span);

/* Due before a fork. False if the mappings could not be read. */
bool uninherited_prepare(const struct caller *caller);

/* Scans the foreseen spans: one slice's worth in any case, and the rest while the threads are still. Returns whether
 * they were to the end. */
bool uninherited_scan_at_fork(const struct caller *caller);
bool uninherited_was_scanned(struct span span);

/* Adds to `*bytes_read`. False if some of the span could not be read. */
bool uninherited_scan(struct span span, size_t *bytes_read);

/* Due when a proof succeeds. Code in which one of these scans has seen a fiber is kept until an exact proof sees none,
 * or six inexact ones in a row do. Returns whether that has kept some. */
bool uninherited_settle(bool is_exact);

void uninherited_forget_after_fork(void);

#endif
