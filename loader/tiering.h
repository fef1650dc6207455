/*
 * What the loader tells the tiers, and asks of them. jit/ defines these. A tier changes a method's own body and never
 * its redirection, so replacing, wrapping and unloading need know no more than this.
 */
#ifndef THAW_LOADER_TIERING_H
#define THAW_LOADER_TIERING_H

#include "pagein/pager.h"

#include <thaw/thaw.h>

/* False if the tiers have no option of that name. Otherwise `*problem` is NULL, or says what is wrong. */
bool tiering_configure(const char *name, const char *value, const char **problem);

/* Whether precompiled code has any use for its snapshot. */
bool tiering_is_on(void);

/* A loaded piece's snapshots, relocated. */
struct enrolment {
    const char *name; /* lasts as long as the module */
    struct table *module;
    const uint8_t *snapshots;
    size_t size;
    uintptr_t stubs, stubs_end;
};

/* Before any of the piece's code runs; and once none can, also after a failure. */
int tiering_enrol(const struct enrolment *enrolments, size_t count);
void tiering_withdraw(const struct table *module);

/* The table_hooks.miss of methods whose code is deferred. */
void *tiering_miss(void *user, struct method *missed);

enum method_need {
    NEEDS_CODE = 1,     /* it is about to be held or prefetched */
    NEEDS_CALLS = 2,    /* to be replaced, so that no code may hold an inlined copy of it */
    NEEDS_ONE_BODY = 4, /* to be sealed or wrapped, so that its body must be final */
};

/* Any address is safe in these two. */
int tiering_prepare(const void *stub, unsigned needs);
/* Sets the tier, the cost of compiling and the counts, if the method has tiers. */
void tiering_describe(const void *stub, thaw_method_info *info);

#endif
