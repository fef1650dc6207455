/* Structs of the API that begin with their size, which a caller built against another version may see differently. */
#ifndef THAW_LOADER_API_SIZED_H
#define THAW_LOADER_API_SIZED_H

#include "base/error.h"

#include <stdbool.h>
#include <string.h>

enum { SIZED_LIMIT = 4096 };

static inline bool has_size(const void *given) {
    return given && *(const size_t *)given >= sizeof(size_t) && *(const size_t *)given <= SIZED_LIMIT;
}

/* What `given` lacks is zero, and it may be NULL. What it has beyond `ours` must be zero. */
static inline int read_sized(const char *type, const void *given, void *ours, size_t our_size) {
    if (given && !has_size(given))
        return fail(THAW_EINVAL, "%s: its size is not set; set it to sizeof(%s)", type, type);
    size_t size = given ? *(const size_t *)given : 0;
    for (size_t i = our_size; i < size; i++)
        if (((const char *)given)[i])
            return fail(THAW_EVERSION, "%s: a field is set that this libthaw does not know; upgrade it", type);
    memset(ours, 0, our_size);
    if (size)
        memcpy(ours, given, size < our_size ? size : our_size);
    return 0;
}

/* Signal-safe. `given` has a size, which stays. */
static inline void write_sized(void *given, const void *ours, size_t our_size) {
    size_t size = *(const size_t *)given;
    size_t shared = size < our_size ? size : our_size;
    memcpy((char *)given + sizeof size, (const char *)ours + sizeof size, shared - sizeof size);
    memset((char *)given + shared, 0, size - shared);
}

#endif
