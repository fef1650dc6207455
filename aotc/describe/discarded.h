/*
 * The optimiser removes a static variable that is written and never read. If a patch began to read it, it would get the
 * initial value, and not what the program stored. So each static variable gets a fingerprint of whether it was kept.
 */
#ifndef THAW_AOTC_DESCRIBE_DISCARDED_H
#define THAW_AOTC_DESCRIBE_DISCARDED_H

#include "aotc/compilation.h"

/* Before the optimiser. `global` is NULL if another optimiser has removed the variable already. The others are as
 * for static_key(). */
void note_static(struct compilation *job, LLVMValueRef global, uint64_t function, const char *name);
/* After the optimiser. */
void record_discarded_statics(struct compilation *job);

#endif
