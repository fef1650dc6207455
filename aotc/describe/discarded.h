/*
 * The optimiser removes a static variable that is written and never read. If a patch began to read it, it would get the
 * initial value, and not what the program stored. So each static variable gets a fingerprint of whether it was kept.
 */
#ifndef THAW_AOTC_DESCRIBE_DISCARDED_H
#define THAW_AOTC_DESCRIBE_DISCARDED_H

#include "aotc/compilation.h"

/* For each input, while it has debug information. `units` is from list_compile_units(). */
void note_statics(struct compilation *job, LLVMModuleRef module, const struct buffer *units);
/* After the optimiser. */
void record_discarded_statics(struct compilation *job);

#endif
