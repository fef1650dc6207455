/*
 * A lazy module leaves the optimiser for the methods that turn out to be hot. Some functions cannot wait, since what
 * they do depends on it. These are optimised at the load, as the eager path would, and the snapshot holds the result.
 */
#ifndef THAW_AOTC_EMBED_EARLY_H
#define THAW_AOTC_EMBED_EARLY_H

#include "aotc/compilation.h"

/* Whether LLVM's optimiser has been over the module already. */
bool was_optimised(LLVMModuleRef module);

/* Whether it is a declaration whose calls mean something else once their callers are optimised. */
bool observes_optimiser(LLVMValueRef function);

/* Marks the tail calls of a module that was not optimised, with a few cheap passes. */
int mark_tail_calls(struct compilation *job);

/* Hides the functions that can wait from the optimiser, and lists them in `held`. Returns false, and hides nothing, if
 * all can wait. `is_raw` says that the module had not been optimised. */
bool hold_back_functions(struct compilation *job, bool is_raw, struct buffer *held);
/* Undoes hold_back_functions(), and frees `held`. */
void release_functions(struct buffer *held);

#endif
