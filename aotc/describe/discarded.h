/*
 * The optimiser removes a static variable that is written and never read. If a patch began to read it, it would get the
 * initial value, and not what the program stored. So each static variable gets a fingerprint of whether it was kept.
 */
#ifndef THAW_AOTC_DESCRIBE_DISCARDED_H
#define THAW_AOTC_DESCRIBE_DISCARDED_H

#include "aotc/compilation.h"

/* Before the optimiser. `global` is NULL if another optimiser has removed the variable already. `identity` is a hash of
 * its name in the source, and `name` is for messages. */
void note_static(struct compilation *job, LLVMValueRef global, uint64_t identity, const char *name);
/* After the optimiser. */
void record_discarded_statics(struct compilation *job);

#endif
