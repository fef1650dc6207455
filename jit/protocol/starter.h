/*
 * A lazy method may be first called when its process can no longer start a helper: after chroot() or setuid(), or under
 * a limit on processes. So a lazy load leaves a small process outside, thaw-starter, that starts helpers for the host
 * and its fork children. It keeps the rights that the host had then, so it takes no input but a mailbox's whereabouts,
 * and its helpers give up all rights before they look into theirs: see confine.h.
 *
 *     thaw-starter HELPER BELL
 *
 * The bell lies in System V shared memory. A host changes it from zero to its call, and the starter changes it back
 * once a helper has that mailbox, or has failed. The starter leaves when nobody else has the bell.
 */
#ifndef THAW_JIT_PROTOCOL_STARTER_H
#define THAW_JIT_PROTOCOL_STARTER_H

#include "pagein/sys/kernel.h"

union bell {
    struct {
        uint32_t mailbox; /* the mailbox's id plus 1; a futex */
        uint32_t thread;  /* a thread in the mailbox's IPC namespace, or 0 if that is the starter's */
    };
    uint64_t whole;
};

/* Followed by the mailbox's id. */
#define CONFINED_ARGUMENT "--confined-mailbox="

/* How long a helper may take to reach its mailbox. */
#define START_LIMIT (INT64_C(20) * SECOND)

#endif
