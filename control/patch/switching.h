/* Switches a group of methods to other versions, all or none, while threads run. */
#ifndef THAW_CONTROL_PATCH_SWITCHING_H
#define THAW_CONTROL_PATCH_SWITCHING_H

#include "base/buffer.h"
#include "loader/method/replace.h"

struct step {
    struct replacement replacement;
    uint64_t unit;                      /* only callers in the same unit know what it promises */
    bool breaks_promise, makes_promise; /* see promises_of() */
    bool is_undoing;
};

/* Fails if the steps could not be taken safely now. Otherwise adds to `lines` the old versions that are running. */
int switching_check(const struct buffer *steps, struct buffer *lines);

/* Takes the steps, and turns them into those that undo them. Under changes_lock(). */
int switching_apply(struct buffer *steps);

/* `method` must be loaded. */
const char *name_of_method(void *method);

#endif
