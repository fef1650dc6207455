/* Methods that no object brought: each is a piece with one entry, one stub and no body. */
#ifndef THAW_LOADER_METHOD_DECLARE_H
#define THAW_LOADER_METHOD_DECLARE_H

#include "loader/module/module.h"

/* Under the loader's lock. Adds to the method's module a twin that runs the method's own code, whatever replaces it. */
int declare_previous(const struct method_ref *original, void **out);

/* Whether the method has no code of its own. */
static inline bool is_declared(const struct method_ref *ref) {
    return ref->piece->extras && ref->piece->extras->miss;
}

#endif
