/*
 * A method's *history* records what the API did to it: replacements, pins and a seal. It is allocated on first use, and
 * kept as the pager's tag on the method.
 */
#ifndef THAW_LOADER_METHOD_HISTORY_H
#define THAW_LOADER_METHOD_HISTORY_H

#include "loader/module/module.h"

struct paging {
    uint64_t page_ins, evictions;
};

struct history {
    struct history *next;               /* in its piece */
    uint32_t index;                     /* of its method there */
    void *replacement;                  /* a stub, native code or NULL */
    struct thaw_module *version_module; /* the replacement's, which the method's module uses */
    void *own_copy;                     /* the `previous` function, which runs the method's own code */
    void *replaces;
    uint64_t replacements;
    struct paging past;   /* counts of earlier replacements, while they were in effect */
    struct paging before; /* counts of the present replacement, before it took effect */
    uint32_t pins;        /* from THAW_PIN */
    uint32_t holds;       /* the pins, a seal, and each held method that this one replaces */
    uint32_t dependents;  /* replaced methods that were inlined into its own code, which must therefore stay unused */
    bool is_wrapped;      /* the `previous` function may be in use */
    bool is_sealed;
    bool is_dependent; /* it is counted among the dependents of the methods that it was inlined into */
};

/* All under the loader's lock. */

/* NULL if it has none yet. */
struct history *history_if_any(const struct method *method);
/* NULL if memory ran out. */
struct history *history_of(const struct method_ref *ref);

/* Follows replacements to the method whose body a call of `ref` runs. False if it runs native code. */
bool current_version(const struct method_ref *ref, struct method_ref *out);

/* Returns the counts of all the method's versions together. */
struct paging paging_of(const void *stub);

/* Takes or drops a residency hold on `with`, or on the method's own body if `with` is NULL. */
int hold_version(const struct method_ref *ref, void *with, bool hold);
/* Takes or drops a hold on whichever version is current, now and after later replacements. Holds are counted. */
int hold_method(const struct method_ref *ref, bool hold);

/* Returns the address at which code in `space` may call a sealed method directly, or 0. */
uintptr_t sealed_code(struct method *method, const struct space *space);

/* For a dead group of modules. Call the first for all its pieces before the second for any. */
void history_end_versions(struct piece *piece);
void history_free_all(struct piece *piece);

#endif
