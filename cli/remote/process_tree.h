/* Finds a process's descendants, such as a server's workers. */
#ifndef THAW_CLI_REMOTE_PROCESS_TREE_H
#define THAW_CLI_REMOTE_PROCESS_TREE_H

#include "base/buffer.h"

#include <sys/types.h>

/* Adds the process to `pids`, a buffer of pid_t, unless it is there. */
void process_list_add(struct buffer *pids, pid_t pid);

/* Adds the descendants of every process in `pids`, each after its parent. A child can be missed while a sibling exits,
 * so a caller that needs them all asks again. */
void process_list_add_descendants(struct buffer *pids);

#endif
