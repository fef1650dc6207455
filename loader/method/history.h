/* What has been done to a method: its versions, pins and seal. Made on first need, and kept as the method's tag. */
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
    void *own_copy;                     /* runs the method's own code for wrappers */
    void *replaces;
    uint64_t replacements;
    struct paging past;   /* of earlier replacements, while they stood in */
    struct paging before; /* of the present one, before it did */
    uint32_t pins;        /* the host's own */
    uint32_t holds;       /* those, a seal, and one for each held method that this one stands in for */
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

/* The method whose own code a call of `ref` runs. False if that is native code. */
bool current_version(const struct method_ref *ref, struct method_ref *out);

/* Of all its versions. */
struct paging paging_of(const void *stub);

/* Keeps resident what the method runs when it is replaced `with` that, or stops doing so. */
int hold_version(const struct method_ref *ref, void *with, bool hold);
/* The same for whatever it runs, now and after later replacements. Holds nest. */
int hold_method(const struct method_ref *ref, bool hold);

/* Where code in `space` may call the method directly, or 0. */
uintptr_t sealed_code(struct method *method, const struct space *space);

/* For a dead group: the first for all its pieces, and then the second. */
void history_end_versions(struct piece *piece);
void history_free_all(struct piece *piece);

#endif
