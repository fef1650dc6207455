/*
 * The relay carries first calls for a process that can get no mailbox to a helper, such as a fork child that is refused
 * shmget(). It lies in the starter's two segments (starter.h), which every fork inherits, so it needs no system call
 * but futex(). Each of its lines is a stream of bytes to one confined helper, which a thread of the starter copies.
 *
 * Relatives share the lines, and none may choose the code that another installs. So a host only *asks* for a step, in
 * the inbox. The starter copies the step to the outbox, which hosts cannot write, carries it out from there, and counts
 * it in the line's turn. A host that finds its own step recorded at every turn since RELAY_OPEN knows that the helper
 * has read nothing else. Any other host begins again.
 *
 *     to the helper:   struct relayed_request | request (see mailbox.h) | struct relayed_request | ...
 *     from the helper: struct relayed_answer  | replies                 | struct relayed_answer  | ...
 */
#ifndef THAW_JIT_PROTOCOL_RELAY_H
#define THAW_JIT_PROTOCOL_RELAY_H

#include "jit/protocol/mailbox.h"

/* The helper has the line as HELPER_SOCKET, and writes one byte to it once it is confined. */
#define RELAYED_ARGUMENT "--relayed"

enum { RELAY_LINES = 16, RELAY_STEP_LIMIT = 2 * PAGE };

/* RELAY_OPEN gives the line a new helper. The starter itself closes a line that is idle. */
enum relay_action { RELAY_CLOSE, RELAY_OPEN, RELAY_SEND, RELAY_RECEIVE };

struct relay_step {
    uint32_t action, size;
    uint8_t bytes[RELAY_STEP_LIMIT];
};

/* In the inbox. */
struct relay_requests {
    struct {
        uint32_t is_claimed; /* for one first call; it only keeps hosts out of each other's way */
        uint32_t asked;      /* a futex: the turn plus 1 asks for the step, and releases it */
    } lines[RELAY_LINES];
    struct relay_step steps[RELAY_LINES];
};

/* In the outbox. */
struct relay_records {
    struct {
        uint64_t turn; /* odd while the record changes, and never repeats; its low half is a futex */
        uint32_t has_helper;
    } lines[RELAY_LINES];
    struct relay_step steps[RELAY_LINES];
};

struct relayed_request {
    uint64_t version, capacity, size; /* as in struct mailbox */
};

struct relayed_answer {
    int64_t status; /* as in struct mailbox */
    uint64_t size;
    char failure[MAILBOX_FAILURE_SIZE];
};

#endif
