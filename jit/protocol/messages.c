#include "jit/protocol/messages.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>

uint64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int socket_wait(int socket, short events, struct deadline deadline) {
    for (uint64_t now; (now = monotonic_nanoseconds()) < deadline.time;) {
        if (is_cancelled(deadline.cancel))
            return ECANCELED;
        uint64_t milliseconds = (deadline.time - now) / 1000000 + 1;
        uint64_t longest = deadline.cancel ? CANCEL_INTERVAL_MS : INT_MAX;
        int ready =
            poll(&(struct pollfd){socket, events, 0}, 1, (int)(milliseconds < longest ? milliseconds : longest));
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return errno;
    }
    return ETIMEDOUT;
}

/* Moves all the parts, with as few system calls as the socket allows. */
static int transfer(int socket, bool sends, struct iovec *parts, size_t count, struct deadline deadline) {
    for (size_t done = 0;;) {
        for (; count && done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (!count)
            return 0;
        *parts = (struct iovec){(char *)parts->iov_base + done, parts->iov_len - done};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
        ssize_t moved =
            sends ? sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) : recvmsg(socket, &message, MSG_DONTWAIT);
        int error = moved > 0 ? 0 : moved ? errno : ENODATA;
        if (error == EAGAIN || error == EINTR)
            error = socket_wait(socket, sends ? POLLOUT : POLLIN, deadline);
        if (error)
            return error;
        done = moved > 0 ? (size_t)moved : 0;
    }
}

static bool is_too_large(const struct message_header *header) {
    return header->text_size > MESSAGE_TEXT_LIMIT || header->payload_size > MESSAGE_PAYLOAD_LIMIT;
}

int message_send(int socket, struct message_header header, const void *text, const void *payload,
                 struct deadline deadline) {
    header.magic = PROTOCOL_MAGIC;
    header.version = PROTOCOL_VERSION;
    struct iovec parts[] = {
        {&header, sizeof header}, {(void *)text, header.text_size}, {(void *)payload, header.payload_size}};
    return is_too_large(&header) ? EMSGSIZE : transfer(socket, true, parts, COUNT_OF(parts), deadline);
}

/* In steps, so that a header alone cannot ask for much memory. */
static int receive_part(int socket, uint64_t size, struct buffer *out, struct deadline deadline) {
    enum { STEP = 1 << 20 };
    int error;
    do {
        size_t step = size < STEP ? size : STEP;
        struct iovec part = {buffer_extend(out, step), step};
        error = out->failed ? ENOMEM : transfer(socket, false, &part, 1, deadline);
        size -= step;
    } while (size && !error);
    return error;
}

int message_receive(int socket, struct message_header *header, struct buffer *text, struct buffer *payload,
                    struct deadline deadline) {
    int error = transfer(socket, false, &(struct iovec){header, sizeof *header}, 1, deadline);
    if (error)
        return error;
    if (header->magic != PROTOCOL_MAGIC || header->version != PROTOCOL_VERSION)
        return EPROTO;
    if (is_too_large(header))
        return EMSGSIZE;
    error = receive_part(socket, header->text_size, text, deadline);
    return error ? error : receive_part(socket, header->payload_size, payload, deadline);
}
