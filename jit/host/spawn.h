/* Starts a process that the host's wait() never returns, and whose end raises no SIGCHLD. */
#ifndef THAW_JIT_HOST_SPAWN_H
#define THAW_JIT_HOST_SPAWN_H

#include <stdbool.h>
#include <sys/types.h>

enum { NO_SOCKET = -1 };

/* These take no lock and do not call malloc(). `command` is a path and its arguments, and ends with NULL. */

/* The helper gets `socket` as HELPER_SOCKET, no other descriptor of ours, and a process group of its own, whose id is
 * its pid. It must leave by itself when it has no work. Returns 0 or an errno value. */
int spawn_helper(const char *const *command, int socket, pid_t *pid);

/* The same for a *companion*: a process that stays until the host has gone. False if it is known to have failed. */
bool spawn_companion(const char *const *command);

#endif
