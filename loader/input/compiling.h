/* The source and IR among a load's files. */
#ifndef THAW_LOADER_INPUT_COMPILING_H
#define THAW_LOADER_INPUT_COMPILING_H

#include "loader/input/gather.h"

/* Compiles source and adds its object to the link. IR waits, to be compiled with the IR that follows it. Without a
 * link, everything waits. */
int add_compiled(struct gathering *gathering, const struct load_source *given);

/* Adds the object of the IR that waits. Call it before any other object is added, so that their order stays. */
int add_waiting_ir(struct gathering *gathering);

/* For a gathering without a link: compiles all its files to one product. */
int compile_gathered(struct gathering *gathering, enum product product, struct buffer *out);

/* Frees the warnings, having passed them on unless `status` is a failure. Returns `status`. */
int deliver_warnings(const struct gathering *gathering, int status, struct buffer *warnings);

#endif
