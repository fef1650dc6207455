/* Where loaded modules go, and where the files that are installed with libthaw lie. */
#ifndef THAW_LOADER_SPACE_H
#define THAW_LOADER_SPACE_H

#include "pagein/pager.h"

/* The space of all modules that join no linked one. Not under the loader's lock: the first call opens a library. */
int shared_space(struct space **out);

/* The folder that holds libthaw, with its final slash. */
const char *library_folder(void);

/* Gives words to a code from the pager, which was setting up `name`. */
void set_pager_failure(int code, const char *name);

static inline int pager_status(int code, const char *name) {
    if (code)
        set_pager_failure(code, name);
    return code;
}

#endif
