#include "loader/space.h"

#include "format/error.h"
#include "format/linked.h"
#include "loader/module.h"
#include "loader/zone.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(ZONE_SLOTS_SIZE == (ZONE_SIZE / ZONE_GRANULE + UNWIND_SPARE_SLOTS) * UNWIND_SLOT_SIZE, "one a granule");

static char folder[PATH_MAX];

/* Before main(), because the path that ld.so knows may be relative to the working folder; and before the features
 * that other constructors start. */
__attribute__((constructor(101))) static void find_library_folder(void) {
    Dl_info library;
    if (!dladdr(folder, &library) || !realpath(library.dli_fname, folder))
        folder[0] = 0;
    char *slash = strrchr(folder, '/');
    if (slash)
        slash[1] = 0;
}

const char *library_folder(void) {
    return folder;
}

static int open_zone(struct space_plan *plan) {
    char *path;
    if (asprintf(&path, "%s" THAW_ZONE_LIBRARY, folder) < 0)
        return fail_out_of_memory();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    if (library)
        *plan = (struct space_plan){dlsym(library, "__thaw_zone_unwind"), dlsym(library, "__thaw_zone_reserve"),
                                    ZONE_RESERVE_SIZE, ZONE_SIZE};
    if (!library || !plan->unwind || !plan->reserve)
        return fail(THAW_EIO, "%s; loading code needs " THAW_ZONE_LIBRARY " beside libthaw, and 2 GiB of address space",
                    dlerror());
    return 0;
}

int shared_space(struct space **out) {
    static _Atomic(struct space *) shared;
    struct space *space = shared;
    if (!space) {
        struct space_plan plan;
        int status = open_zone(&plan);
        if (status)
            return status;
        loader_lock();
        if (!(space = shared) && !(status = pager_create_space(&plan, &space)))
            shared = space;
        loader_unlock();
        if (status)
            return pager_status(status, THAW_ZONE_LIBRARY);
    }
    *out = space;
    return 0;
}

void set_pager_failure(int code, const char *name) {
    switch (code) {
    case THAW_ENOMEM:
        set_failure("%s: out of memory, or of address space for code and its data; unload some modules", name);
        break;
    case THAW_EUNSUPPORTED:
        set_failure("%s: " NO_WRITER_TEXT, name);
        break;
    case THAW_ELIMIT:
        set_failure("%s: too large to load; split it", name);
        break;
    default:
        set_failure("%s: a method's code is malformed; compile it again", name);
    }
}
