/* The fork server's loop. See jit/protocol/fork_server.h. */
#ifndef THAW_JIT_HELPER_FORKING_H
#define THAW_JIT_HELPER_FORKING_H

#include <stdbool.h>

/* Returns true in each new helper, with its host on HELPER_SOCKET; and false in the server, once its hosts have gone.
 */
bool fork_helpers(void);

#endif
