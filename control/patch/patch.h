/* A patch that is in force, or has been. */
#ifndef THAW_CONTROL_PATCH_PATCH_H
#define THAW_CONTROL_PATCH_PATCH_H

#include "loader/module/module.h"

/* A patch does not keep its modules loaded, so it knows them by a number that is never used again. */
struct patched_module {
    uint64_t serial;
    struct piece *piece;
    size_t step_count;
    struct thaw_module *module; /* held during a revert; NULL if it has gone */
    struct buffer loaded_units; /* the piece's, while it is withdrawn */
};

struct patch {
    struct patch *older;
    uint64_t name;         /* a hash of its objects alone, and so alike in every process */
    bool is_shared;        /* it came in a transaction */
    uint64_t key;          /* a hash of its objects and of all that they were bound to */
    uint64_t key_for_next; /* stands for this patch in the key of the one above it */
    struct buffer modules; /* of struct patched_module */
    struct buffer steps;   /* of struct step, in the order of the modules */
    struct buffer undoing; /* while it is in force, the steps that undo it */
};

void patch_free(struct patch *patch);

/* A patch or a revert that is made during a transaction is provisional: all that is needed to undo it is kept. */
bool provisional_exists(void);
/* These need one to exist. If it cannot be undone now, it stays provisional. */
void provisional_commit(void);
int provisional_undo(void);

#endif
