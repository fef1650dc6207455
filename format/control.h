/*
 * What the `thaw` command and a process with THAW_CONTROL=1 say to each other: a request, then its reply, any number of
 * times. Each is a header and a payload of varints, 8-byte words and strings. Both ends run on one machine.
 */
#ifndef THAW_FORMAT_CONTROL_H
#define THAW_FORMAT_CONTROL_H

#include "base/buffer.h"

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

enum { CONTROL_MAGIC = 0x4c544354 /* "TCTL" */, CONTROL_VERSION = 1 };
enum { CONTROL_PAYLOAD_LIMIT = 512 << 20, CONTROL_OBJECT_LIMIT = 1 << 16, CONTROL_TRACE_LIMIT = 8192 };

/* A client that says nothing for this long is dropped, and its trace stopped. */
enum { CONTROL_PATIENCE_SECONDS = 10 };

struct control_header {
    uint32_t magic, version; /* these two stay, in every version */
    int32_t code;            /* a request's kind; a reply's status, and if that is not 0 the payload is a message */
    uint32_t size;
};
_Static_assert(sizeof(struct control_header) == 16, "part of the protocol");

/* Every request's payload is its flag, a count and that many items. */
enum request_kind {
    /* The flag asks for methods. The reply is a control_status, and then control_methods up to its end. */
    REQUEST_STATUS = 1,
    /* The reply is a control_status from before, and one from after. */
    REQUEST_TRIM,
    /* The flag asks for a timeline, and the items are the addresses of methods. The reply is a line for each that
     * cannot be traced. */
    REQUEST_TRACE,
    /* The reply is not empty if the process is exiting, and waits a moment for the next request. */
    REQUEST_KEEP_TRACING,
    /* The reply is a control_tally for each address, the number of events that did not fit, and control_events. */
    REQUEST_STOP_TRACING,
    /* The flag makes a dry run of these two, whose replies are lines. A patch's items are control_objects, and it may
     * pass the descriptor of the process's executable. */
    REQUEST_PATCH,
    REQUEST_REVERT,
    /* A patch in which changed types, constants and lambdas only draw warnings. */
    REQUEST_FORCED_PATCH,
    /* The reply is a string: why the latest compile failed. Only a process that counts `failed_compiles` knows it. */
    REQUEST_COMPILE_FAILURE,
    /* Passes the descriptor of a profile, in which the process marks the methods that run until the client leaves. The
     * flag begins that; later requests take in the modules that were loaded since. The reply is empty. */
    REQUEST_PROFILE,
    /* The reply is a word that names the latest patch in force, alike in all processes that were given the same
     * objects, or 0; and then whether that patch came in a transaction. */
    REQUEST_LATEST_PATCH,
    /* Passes the descriptor of a transaction's verdict. This client's next patch or revert is then provisional. The
     * reply tells whether the process has made that change already, as a fork child may have. */
    REQUEST_TAKE_PART,
    /* Has the process follow the verdict now. The reply is empty. */
    REQUEST_SETTLE,
    REQUEST_KIND_END
};

/* The status with which a process refuses a patch that is for some other program. */
enum { CONTROL_OTHER_PROGRAM = -100 };

/* See control/patch/transaction.h. */
enum verdict { VERDICT_OPEN, VERDICT_COMMITTED, VERDICT_ABORTED };

/* Sets the verdict unless there is one, and returns the one that stands. */
static inline enum verdict control_decide(uint32_t *verdict, enum verdict wish) {
    uint32_t found = VERDICT_OPEN;
    if (__atomic_compare_exchange_n(verdict, &found, wish, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return wish;
    return found == VERDICT_COMMITTED ? VERDICT_COMMITTED : VERDICT_ABORTED;
}

struct control_request {
    enum request_kind kind;
    bool flag;
    uint32_t count;
    struct reader items; /* checked: reading `count` of them succeeds, and uses it up */
};

/* The ancillary data of a request that passes a descriptor. */
struct passed_descriptor {
    size_t size;
    int level, type, number;
};
#define PASSED_DESCRIPTOR(number) {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, number}
_Static_assert(sizeof(struct passed_descriptor) == CMSG_SPACE(sizeof(int)), "a struct cmsghdr and its data");

/* Returns the size of the message that `bytes` begin with, 0 if its header is not whole yet, or a THAW_E* code. */
int64_t control_message_size(const void *bytes, size_t size);

/* Borrows `bytes`, which must be one whole message. Depends on nothing else, and allocates nothing. */
int control_parse_request(const void *bytes, size_t size, struct control_request *out);

/* A message is begun in an empty buffer, given its payload, and ended. */
void control_begin(struct buffer *message);
void control_begin_request(struct buffer *message, bool flag, uint32_t count);
int control_end(struct buffer *message, int32_t code);

/* Readers borrow their strings, and set `failed` in the reader. */

struct control_object {
    const char *name;
    const uint8_t *bytes;
    size_t size;
};
void control_write_object(struct buffer *out, struct control_object object);
struct control_object control_read_object(struct reader *reader);

/* Names in its text stand in single quotes. */
struct control_line {
    bool is_warning;
    const char *text;
};
void control_write_line(struct buffer *out, bool is_warning, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
struct control_line control_read_line(struct reader *reader);

enum { CONTROL_COUNTER_LIMIT = 64 };

struct control_status {
    const char *program;
    const char *kept_because; /* what stopped the latest collection, or "" */
    uint64_t kept_by_thread;  /* 0 if no thread in particular */
    uint64_t patch_count;
    uint64_t counter_count;
    struct control_counter {
        const char *name; /* as in a THAW_STATS file */
        uint64_t value;
    } counters[CONTROL_COUNTER_LIMIT];
};
void control_write_status(struct buffer *out, const struct control_status *status);
void control_read_status(struct reader *reader, struct control_status *out);
/* 0 if there is none. */
uint64_t control_counter(const struct control_status *status, const char *name);

struct control_method {
    uint64_t address;
    const char *name, *module;
    const char *state;
    uint64_t opt_level, tier; /* as in thaw_method_info */
    uint64_t is_replaced, is_traced;
    uint64_t size, page_ins, evictions;
};
void control_write_method(struct buffer *out, const struct control_method *method);
struct control_method control_read_method(struct reader *reader);

/* Times are in nanoseconds, and cover the calls that were seen to end. */
struct control_tally {
    uint64_t calls, timed_calls;
    uint64_t total; /* counts a recursion once */
    uint64_t self;  /* without the traced methods that it called */
    uint64_t longest;
};

struct control_event {
    uint32_t method, thread; /* an index in the request, and a thread's id */
    uint64_t start, duration;
};

/* Where a user's processes listen: `chosen`, which is THAW_CONTROL_DIR, or else /tmp/thaw-UID. With a `pid` of 0, the
 * folder's path. False if it is too long. */
bool control_address(const char *chosen, uid_t user, pid_t pid, struct sockaddr_un *out);
#define CONTROL_SOCKET_SUFFIX ".socket"

#endif
