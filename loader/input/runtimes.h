/* What thaw_add_runtime() has registered. A runtime is never changed or freed, so a compile may use it with no lock. */
#ifndef THAW_LOADER_INPUT_RUNTIMES_H
#define THAW_LOADER_INPUT_RUNTIMES_H

#include "base/buffer.h"
#include "base/digest.h"

struct runtime {
    const struct runtime *older, *newer; /* follow `newer` only towards a runtime that is known */
    uint32_t index;
    struct digest digest;  /* of this one and all that are older */
    struct buffer product; /* a PRODUCT_RUNTIME */
};

/* Takes the product, also if it fails. */
int register_runtime(struct buffer *product);

/* NULL if there is none. */
const struct runtime *newest_runtime(void);

/* Under the loader's lock. Whether compiles may have inlined a runtime's definition of the name. */
bool is_offered_by_runtime(const char *name);

#endif
