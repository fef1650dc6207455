/*
 * The fork server is a thaw-jit that has loaded LLVM, and only forks helpers. A process that keeps its helper starts
 * one when it first forks, and its descendants inherit the socket. None of them then waits for LLVM to load.
 *
 * A request is one byte with a socket attached. The new helper serves that socket, and first sends an empty message
 * whose value is its pid.
 */
#ifndef THAW_JIT_PROTOCOL_FORK_SERVER_H
#define THAW_JIT_PROTOCOL_FORK_SERVER_H

#include <stdbool.h>

#define FORK_SERVER_ARGUMENT "--serve-forks"

/* Never waits. Returns whether the request was sent. */
bool fork_request_send(int server, int socket);

/* Waits for a request, and returns its socket. Returns -1 once all the hosts have gone. */
int fork_request_receive(int server);

#endif
