/*
 * What libthaw and the helper say to each other over a socket: a request, then its reply, any number of times. Each
 * is a header, some text and a payload. Both ends run on one machine.
 */
#ifndef THAW_JIT_PROTOCOL_MESSAGES_H
#define THAW_JIT_PROTOCOL_MESSAGES_H

#include "base/buffer.h"
#include "format/product.h"

/* The helper finds its socket here, and is told so by this argument. */
enum { HELPER_SOCKET = 3 };
#define HELPER_ARGUMENT "--serve"

enum { PROTOCOL_MAGIC = 0x54494a54 /* "TJIT" */, PROTOCOL_VERSION = 2 };

#define MESSAGE_TEXT_LIMIT (UINT64_C(16) << 20)
#define MESSAGE_PAYLOAD_LIMIT (UINT64_C(4) << 30)

enum {
    REQUEST_IS_FILE = 1 << 0, /* source is read from the path that its name gives, so clang finds headers beside it */
    REQUEST_IS_IR = 1 << 1,   /* whatever its name says */
    REQUEST_HAS_PASSES = 1 << 2,
    REQUEST_EMBEDS_IR = 1 << 3,
    REQUEST_IS_LAZY = 1 << 4,
    REQUEST_IS_LAZY_IF_LARGE = 1 << 5,
    REQUEST_READS_EVERYTHING = 1 << 6,
    REQUEST_KEEPS_LINKONCE = 1 << 7,
    REQUEST_IS_PATCHABLE = 1 << 8, /* the process takes patches, so the object needs fingerprints */
    /* For PRODUCT_INPUT_BITCODE. The bitcode is followed by a manifest, which may be empty, and its 64-bit size. */
    REQUEST_WANTS_MANIFEST = 1 << 9,

    /* A notice is a message to the helper that gets no reply. */
    NOTICE_TO_STAY = 1 << 16,    /* however long the host is quiet */
    NOTICE_OF_RUNTIME = 1 << 17, /* the payload is the next PRODUCT_RUNTIME */

    REPLY_IS_LAST = 1 << 24,
    REPLY_DEPENDS_ON_FILES = 1 << 25, /* the input's assembly reads files, which no key of the cache covers */
    REPLY_FELL_BACK = 1 << 26,        /* LLVM compiled an eager load at -O0, which Thaw's own generator declined */
};

/*
 * A request's text is three 32-bit numbers: an enum product, how many runtimes apply, and how many inputs there are.
 * Each input's 64-bit size and name follow. Then come strings, each with its NUL: the CPU or nothing, the working
 * folder, the passes, and clang's flags. The payload is the inputs, of which only a single one may be source.
 *
 * A reply's text is the failure, or else the warnings, and its payload the product.
 */
struct message_header {
    uint32_t magic, version; /* these two stay, in every version */
    uint32_t flags;
    int32_t value; /* a request's optimisation level, as in thaw_load_options; a reply's status */
    uint64_t text_size, payload_size;
};
_Static_assert(sizeof(struct message_header) == 32, "part of the protocol");

uint64_t monotonic_nanoseconds(void);

/* When to stop waiting. */
struct deadline {
    uint64_t time;              /* of the monotonic clock */
    const volatile int *cancel; /* NULL, or as in thaw_load_options */
};
#define NO_DEADLINE ((struct deadline){UINT64_MAX, NULL})

/* Nothing wakes a waiting thread when another sets `*cancel`, so it looks this often. */
enum { CANCEL_INTERVAL_MS = 2 };

static inline bool is_cancelled(const volatile int *cancel) {
    return cancel && __atomic_load_n(cancel, __ATOMIC_RELAXED);
}

/* These return 0 or an errno value: ETIMEDOUT or ECANCELED at the deadline; ENODATA if the other end has closed; EPROTO
 * for a message of another version; EMSGSIZE for one that is too large. They raise no signal. */
int message_send(int socket, struct message_header header, const void *text, const void *payload,
                 struct deadline deadline);
int message_receive(int socket, struct message_header *header, struct buffer *text, struct buffer *payload,
                    struct deadline deadline);

/* Waits until the socket is ready for poll()'s `events`. */
int socket_wait(int socket, short events, struct deadline deadline);

#endif
