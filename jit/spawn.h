/* Starts a helper that is no child of this process. */
#ifndef THAW_JIT_SPAWN_H
#define THAW_JIT_SPAWN_H

#include <sys/types.h>

enum { NO_SOCKET = -1 };

/* The helper gets `socket` as HELPER_SOCKET, no other descriptor of ours, and a process group of its own, whose id is
 * its pid. Returns 0 or an errno value. Takes no lock and does not call malloc(). */
int spawn_helper(const char *path, const char *argument, int socket, pid_t *pid);

#endif
