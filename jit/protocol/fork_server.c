#include "jit/protocol/fork_server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

struct request {
    char byte;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct msghdr *prepare(struct request *request) {
    *request = (struct request){.part = {&request->byte, 1}};
    request->message = (struct msghdr){.msg_iov = &request->part,
                                       .msg_iovlen = 1,
                                       .msg_control = request->control,
                                       .msg_controllen = sizeof request->control};
    return &request->message;
}

bool fork_request_send(int server, int socket) {
    struct request request;
    struct msghdr *message = prepare(&request);
    struct cmsghdr *attached = (struct cmsghdr *)request.control;
    *attached =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof socket), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(attached), &socket, sizeof socket);
    return sendmsg(server, message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

int fork_request_receive(int server) {
    for (;;) {
        struct request request;
        ssize_t size = recvmsg(server, prepare(&request), 0);
        if (!size || (size < 0 && errno != EINTR))
            return -1;
        const struct cmsghdr *attached = size > 0 ? CMSG_FIRSTHDR(&request.message) : NULL;
        int socket;
        if (attached && attached->cmsg_type == SCM_RIGHTS && attached->cmsg_len == CMSG_LEN(sizeof socket)) {
            memcpy(&socket, CMSG_DATA(attached), sizeof socket);
            return socket;
        }
    }
}
