/* Relocates the libraries that are already loaded again, so that they see the symbols given to scope_build(). */
#ifndef THAW_LOADER_PROGRAM_REBIND_H
#define THAW_LOADER_PROGRAM_REBIND_H

#include "base/buffer.h"

/* `files` is from mapped_list(). Thaw's own libraries keep what they have. */
int rebind_libraries(const struct buffer *files);

/* Stands in the scope, as an ifunc's resolver, for a thread-local variable that has no place in the executable's block.
 * It ends the process if dlopen() or dlsym() ever binds to one, where leaving the name out could make two variables. */
void refuse_unreachable_tls(void);
/* Fails if a loaded library uses such a variable. Changes nothing. */
int rebind_check(const struct buffer *files);

#endif
