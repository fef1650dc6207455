/* Makes methods without an object, for thaw_declare() and wrapping. Each is a piece with one entry and one stub. */
#ifndef THAW_LOADER_METHOD_DECLARE_H
#define THAW_LOADER_METHOD_DECLARE_H

#include "loader/module/module.h"

/* Under the loader's lock. Makes the `previous` function: a copy of the method that no replacement affects. */
int declare_previous(const struct method_ref *original, void **out);

/* Whether the method has no code of its own. */
static inline bool is_declared(const struct method_ref *ref) {
    return ref->piece->extras && ref->piece->extras->miss;
}

#endif
