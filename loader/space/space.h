/* Where loaded modules go, and where the files that are installed with libthaw lie. */
#ifndef THAW_LOADER_SPACE_SPACE_H
#define THAW_LOADER_SPACE_SPACE_H

#include "pagein/pager.h"

/* The space of all modules that join no linked one. Not under the loader's lock: the first call opens a library. */
int shared_space(struct space **out);

/* What one load will take of a space, in bytes. */
struct space_needs {
    uint64_t code, stubs, constants, data;
};

/* A load whose data or constants are too large for the shared space goes in a second one, which is mostly for those. */
bool needs_wide_space(struct space_needs needs);
int wide_space(const char *name, struct space_needs needs, struct space **out);

/* The folder that holds libthaw, with its final slash. */
const char *library_folder(void);

/* Sets the failure message for an error code from the pager. `name` is what it was setting up. */
void set_pager_failure(int code, const char *name);

static inline int pager_status(int code, const char *name) {
    if (code)
        set_pager_failure(code, name);
    return code;
}

#endif
