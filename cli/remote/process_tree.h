/* Finds a process's descendants, such as a server's workers, and tells what /proc says of each. */
#ifndef THAW_CLI_REMOTE_PROCESS_TREE_H
#define THAW_CLI_REMOTE_PROCESS_TREE_H

#include "base/buffer.h"

#include <sys/types.h>

/* `pids` is a buffer of pid_t. */
bool process_list_has(const struct buffer *pids, pid_t pid);
/* Adds the process unless it is there. */
void process_list_add(struct buffer *pids, pid_t pid);

/* Adds the descendants of every process in `pids`, each after its parent. */
void process_list_add_descendants(struct buffer *pids);

/* False for one that is exiting, or is a zombie. */
bool process_is_alive(pid_t pid);
bool process_is_stopped(pid_t pid);
/* False for the copies that Thaw makes of a process for its own ends, which send no SIGCHLD. */
bool process_is_plain_child(pid_t pid);
bool process_runs_same_program(pid_t pid, pid_t other);
/* Returns a descriptor of its executable, or -1. */
int process_open_program(pid_t pid);

/* Appends the title that the process has written over its arguments, if it has, such as "nginx: worker process". */
void process_title(pid_t pid, struct buffer *out);

#endif
