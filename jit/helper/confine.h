/* Leaves a helper no right but to compute, so that it may serve a host whatever that host has given up. */
#ifndef THAW_JIT_HELPER_CONFINE_H
#define THAW_JIT_HELPER_CONFINE_H

#include <stdbool.h>

/* Afterwards the process can attach this segment, but reach no file, socket or other process. False if it still might,
 * or if the segment is no mailbox that waits for a helper. */
bool confine_to_mailbox(int segment);

/* The same for a helper on a line of the relay, which can attach no segment. It keeps the socket that it has. */
bool confine_to_line(void);

#endif
