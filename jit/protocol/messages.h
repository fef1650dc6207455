/*
 * What libthaw and the helper say to each other over a socket: a request, then its reply, any number of times. Each
 * is a header, some text and a payload. Both ends run on one machine.
 */
#ifndef THAW_JIT_PROTOCOL_MESSAGES_H
#define THAW_JIT_PROTOCOL_MESSAGES_H

#include "base/buffer.h"

/* The helper finds its socket here, and is told so by this argument. */
enum { HELPER_SOCKET = 3 };
#define HELPER_ARGUMENT "--serve"

enum { PROTOCOL_MAGIC = 0x54494a54 /* "TJIT" */, PROTOCOL_VERSION = 1 };

#define MESSAGE_TEXT_LIMIT (UINT64_C(16) << 20)
#define MESSAGE_PAYLOAD_LIMIT (UINT64_C(4) << 30)

enum {
    REQUEST_IS_FILE = 1, /* source is read from the path that its name gives, so that clang finds headers beside it */
    REQUEST_IS_IR = 2,   /* whatever its name says */
    REQUEST_WANTS_TEXT = 4, /* of the IR, in place of an object */
    REPLY_IS_LAST = 8,
    REQUEST_WANTS_BITCODE = 16, /* of source, in place of an object */
    REQUEST_EMBEDS_IR = 32,
    REQUEST_IS_LAZY = 64,
    REQUEST_IS_LAZY_IF_LARGE = 128,
    REQUEST_READS_EVERYTHING = 256,
    REQUEST_KEEPS_LINKONCE = 1 << 14,
    REQUEST_IS_PATCHABLE = 1 << 20, /* the process takes patches, so the object needs fingerprints */
    REPLY_DEPENDS_ON_FILES = 512,   /* the input's assembly reads files, which no key of the cache covers */
    REPLY_FELL_BACK = 1 << 10,      /* LLVM compiled an eager load at -O0, which Thaw's own generator declined */
};

/*
 * A request's text is strings, each with its NUL: the input's name, the CPU or nothing, the working folder, and clang's
 * flags. Its payload is the input. A reply's text is the failure, or else the warnings, and its payload the output.
 */
struct message_header {
    uint32_t magic, version; /* these two stay, in every version */
    uint32_t flags;
    int32_t value; /* a request's optimisation level, as in thaw_load_options; a reply's status */
    uint64_t text_size, payload_size;
};
_Static_assert(sizeof(struct message_header) == 32, "part of the protocol");

uint64_t monotonic_nanoseconds(void);
#define NO_DEADLINE UINT64_MAX

/* These return 0 or an errno value: ETIMEDOUT past the deadline; ENODATA if the other end has closed; EPROTO for a
 * message of another version; EMSGSIZE for one that is too large. They raise no signal. */
int message_send(int socket, struct message_header header, const void *text, const void *payload, uint64_t deadline);
int message_receive(int socket, struct message_header *header, struct buffer *text, struct buffer *payload,
                    uint64_t deadline);

/* Waits until the socket is ready for poll()'s `events`. */
int socket_wait(int socket, short events, uint64_t deadline);

#endif
