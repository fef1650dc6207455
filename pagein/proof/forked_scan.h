/*
 * A scan of memory on a copy of the process, for when the memory is too large to scan in one pause, or threads keep
 * running. Reading it bit by bit would not do: a library such as greenlet copies stacks about, and could move one from
 * where the scan has yet to look to where it has been. fork() fixes all private memory at one moment.
 *
 * The child holds no descriptor of the program's, runs none of its code, and sends no SIGCHLD, so wait() does not see
 * it. What a child does not inherit, the process scans itself (uninherited.h). Needs the lock.
 */
#ifndef THAW_PAGEIN_PROOF_FORKED_SCAN_H
#define THAW_PAGEIN_PROOF_FORKED_SCAN_H

#include "pagein/proof/threads.h"

/* Needs private descriptors and freshly read mappings. False if there can be no child. */
bool forked_scan_start(const struct caller *caller, bool is_precise);

bool forked_scan_is_under_way(void);

/* Cheap enough to ask at every unload. */
bool forked_scan_child_has_ended(void);

enum forked_scan_state {
    FORKED_SCAN_GOES_ON,
    FORKED_SCAN_EXACT,
    FORKED_SCAN_INEXACT, /* a thread ran, before the fork or before some memory was read */
    FORKED_SCAN_FAILED
};

/* Once the child has ended: keeps the methods that it saw, and scans a slice of the rest. Needs private descriptors. */
enum forked_scan_state forked_scan_continue(void);

void forked_scan_forget_after_fork(void);

#endif
