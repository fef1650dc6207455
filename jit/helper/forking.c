#include "jit/helper/forking.h"

#include "jit/protocol/fork_server.h"
#include "jit/protocol/messages.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* A host asks only while its rights are the server's. But one that has changed its user still has the socket. */
static bool is_from_own_user(int socket) {
    struct ucred maker;
    return !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker}) && maker.uid == geteuid() &&
           maker.gid == getegid();
}

/* The host stops a helper, with its clang, by killing its process group. */
static bool become_helper(int socket) {
    signal(SIGCHLD, SIG_DFL);
    return !setpgid(0, 0) && dup3(socket, HELPER_SOCKET, O_CLOEXEC) >= 0 && !close(socket) &&
           !message_send(HELPER_SOCKET, (struct message_header){.value = getpid()}, NULL, NULL, NO_DEADLINE);
}

bool fork_helpers(void) {
    signal(SIGCHLD, SIG_IGN); /* so that the kernel reaps them */
    for (int socket; (socket = fork_request_receive(HELPER_SOCKET)) >= 0; close(socket))
        if (is_from_own_user(socket) && !fork())
            return become_helper(socket);
    return false;
}
