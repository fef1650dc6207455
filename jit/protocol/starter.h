/*
 * A lazy method may be first called when its process can no longer start a helper: after chroot() or setuid(), or under
 * a limit on processes. So a lazy load leaves a small process outside, thaw-starter, that starts helpers for the host
 * and its fork children. It keeps the rights that the host had then, so it reads no input but a mailbox's whereabouts
 * and the sizes of what it relays (relay.h). Its helpers give up all rights before they read a request: see confine.h.
 *
 *     thaw-starter HELPER INBOX OUTBOX
 *
 * The last two are segments of System V shared memory, which fork children inherit. Hosts map the outbox read-only. The
 * starter leaves when nobody else has the inbox.
 */
#ifndef THAW_JIT_PROTOCOL_STARTER_H
#define THAW_JIT_PROTOCOL_STARTER_H

#include "jit/protocol/relay.h"

/* A host changes it from zero to its call, and the starter changes it back once a helper has that mailbox, or has
 * failed. */
union bell {
    struct {
        uint32_t mailbox; /* the mailbox's id plus 1; a futex */
        uint32_t thread;  /* a thread in the mailbox's IPC namespace, or 0 if that is the starter's */
    };
    uint64_t whole;
};

struct starter_inbox {
    union bell bell;
    struct relay_requests relay;
};

struct starter_outbox {
    uint32_t is_attached;
    pthread_mutex_t life; /* the starter takes it before `is_attached` */
    struct relay_records relay;
};

/* Followed by the mailbox's id. */
#define CONFINED_ARGUMENT "--confined-mailbox="

/* How long a helper may take to reach its mailbox. */
#define START_LIMIT (INT64_C(20) * SECOND)

#endif
