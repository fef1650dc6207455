/*
 * A function may have several static variables of one name, which only their order tells apart. Each gets a fingerprint
 * of the code that uses it, so that a patch can see them change places.
 */
#ifndef THAW_AOTC_DESCRIBE_NAMESAKES_H
#define THAW_AOTC_DESCRIBE_NAMESAKES_H

#include "aotc/compilation.h"

struct named_variable {
    LLVMValueRef global;
    const char *name; /* for messages */
};

/* `variables` holds a struct named_variable for each variable of an unoptimised module, in its order. */
void record_namesakes(struct compilation *job, const struct buffer *variables);

#endif
