#include "loader/space/space.h"

#include "base/error.h"
#include "format/linked.h"
#include "loader/module/module.h"
#include "loader/space/zone.h"
#include "loader/space/zone_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(SLOTS_SIZE(ZONE_SIZE) == ZONE_SIZE / ZONE_GRANULE * UNWIND_SLOT_SIZE, "one slot for each granule");

enum { PAGE_BYTES = 4096 };

/* ld.so maps all of a library at first, so a process with little address space needs a smaller one. */
static const struct zone_library {
    const char *name;
    unsigned shift;
} zone_libraries[] = {{"libthaw-zone.so", 0},     {"libthaw-zone-1g.so", 1},  {"libthaw-zone-256m.so", 3},
                      {"libthaw-zone-64m.so", 5}, {"libthaw-zone-16m.so", 7}, {"libthaw-zone-2m.so", 10}};

static _Atomic(struct space *) shared, wide;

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

/* Threads may race to open a library, and the first to get here makes the space. */
static int create_space(_Atomic(struct space *) *space, const struct space_plan *plan, void *library) {
    loader_lock();
    struct space *created = *space;
    bool has_lost = created;
    int status = has_lost ? 0 : pager_create_space(plan, &created);
    *space = created;
    loader_unlock();
    if (has_lost)
        dlclose(library);
    return pager_status(status, zone_libraries[0].name);
}

static int open_largest_library(struct space_plan *plan, void **library) {
    int status = THAW_ELIMIT;
    for (size_t i = 0; status == THAW_ELIMIT && i < COUNT_OF(zone_libraries); i++) {
        unsigned shift = zone_libraries[i].shift;
        *plan = (struct space_plan){.reserve_size = ZONE_RESERVE_SIZE >> shift,
                                    .zone_size = ZONE_SIZE >> shift,
                                    .slots_size = SLOTS_SIZE(ZONE_SIZE >> shift)};
        status = zone_library_open(zone_libraries[i].name, plan, library);
    }
    return status;
}

int shared_space(struct space **out) {
    if (!shared) {
        struct space_plan plan;
        void *library;
        int status = open_largest_library(&plan, &library);
        if (status || (status = create_space(&shared, &plan, library)))
            return status;
    }
    *out = shared;
    return 0;
}

bool needs_wide_space(struct space_needs needs) {
    /* A load may take the shared space's usual proportions, less some room for other modules. */
    enum { SHARED = ZONE_RESERVE_SIZE - ZONE_SIZE, SPARE = 16 << 20 };
    return needs.data > SHARED / 4 * 3 - SPARE || needs.constants > SHARED / 16 * 3 - SPARE;
}

/* The first module to need it decides how it is divided. Each part gets some room for what joins the module later. */
static bool plan_wide_space(struct space_needs needs, struct space_plan *plan) {
    enum { MOST_SPARE = 128 << 20, SMALLEST_SPARE = 32 * PAGE_BYTES, ZONE_FACTOR = 4 };
    uint64_t zone = ZONE_FACTOR * needs.code < ZONE_SIZE / 2 ? ZONE_FACTOR * needs.code : ZONE_SIZE / 2;
    uint64_t total = needs.data + needs.constants + needs.stubs + zone;
    if (total + SMALLEST_SPARE > WIDE_RESERVE_SIZE)
        return false;
    uint64_t spare = WIDE_RESERVE_SIZE - total < MOST_SPARE ? WIDE_RESERVE_SIZE - total : MOST_SPARE;
    *plan = (struct space_plan){.reserve_size = WIDE_RESERVE_SIZE,
                                .zone_size = align_up(zone + spare / 2, PAGE_BYTES),
                                .stubs_size = align_up(needs.stubs + spare / 16, PAGE_BYTES),
                                .constants_size = align_up(needs.constants + spare / 8, PAGE_BYTES),
                                .slots_size = SLOTS_SIZE(ZONE_SIZE)};
    return true;
}

int wide_space(const char *name, struct space_needs needs, struct space **out) {
    struct space_plan plan;
    if (!plan_wide_space(needs, &plan))
        return fail(THAW_ELIMIT, "%s: its code and data take 2 GiB or more; allocate large arrays at run time", name);
    if (!wide) {
        void *library;
        int status = zone_library_open("libthaw-zone-wide.so", &plan, &library);
        if (status || (status = create_space(&wide, &plan, library)))
            return status;
    }
    *out = wide;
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
