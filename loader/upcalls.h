/*
 * Every call from the loader to a folder above it. jit/host/upcalls.c and control/server.c fill in the struct from
 * constructors of priority UPCALLS_PRIORITY, which run before libthaw starts a thread or loads anything. It never
 * changes afterwards, so any thread or signal handler may read it without a lock.
 *
 * A tier changes a method's own body and never its redirection, so replacing, wrapping and unloading need to know no
 * more about tiers than this.
 */
#ifndef THAW_LOADER_UPCALLS_H
#define THAW_LOADER_UPCALLS_H

#include "loader/api/load.h"
#include "pagein/pager.h"

#define UPCALLS_PRIORITY 101

/* One section of snapshots of a loaded piece, after relocation. */
struct enrolment {
    const char *name; /* lasts as long as the module */
    struct table *module;
    const uint8_t *snapshots;
    size_t size;
    uintptr_t stubs, stubs_end;
};

/* What the loader is about to do with a method. */
enum method_need {
    NEEDS_CODE = 1,     /* hold or prefetch it, so a lazy method must be compiled */
    NEEDS_CALLS = 2,    /* replace it, so no code may hold an inlined copy of it */
    NEEDS_ONE_BODY = 4, /* seal or wrap it, so its body must be final */
};

extern struct upcalls {
    /* Makes the job's product. `out` starts empty. */
    int (*compile)(const struct compile_job *job, struct buffer *out, struct buffer *warnings);
    /* Whether a load had better compile these IR files as one than each on its own. */
    bool (*should_merge)(const struct compile_job *job);

    /* Returns false if the JIT has no option of that name. Otherwise `*problem` is NULL, or says what is wrong. */
    bool (*configure_jit)(const char *name, const char *value, const char **problem);
    /* Sets the option "control". */
    int (*configure_control)(const char *value);

    /* Whether tiers are on. If not, the loader drops the snapshots of precompiled code. */
    bool (*has_tiers)(void);
    /* Gives a piece's methods tiers, before any of its code runs. THAW_EHELPER says that the piece is lazy, and could
     * not make first calls. */
    int (*enrol)(const struct enrolment *enrolments, size_t count);
    /* Undoes enrol(), also a failed one, once none of the piece's code can run. */
    void (*withdraw)(const struct table *table);
    /* Compiles a lazy method at its first call: see table_hooks.miss. */
    void *(*compile_missed)(void *user, struct method *missed);
    /* `needs` is a set of enum method_need. Does nothing if `stub` is not that of a method with tiers. */
    int (*prepare_method)(const void *stub, unsigned needs);
    /* Sets the tier, the time spent compiling and the counts. Likewise accepts any address. */
    void (*describe_method)(const void *stub, thaw_method_info *info);
} upcalls;

#endif
