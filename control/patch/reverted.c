#include "control/patch/reverted.h"

/* Each patch holds its objects' units. Beyond this many, the oldest is forgotten, and only its code and data stay. */
enum { REVERTED_LIMIT = 64 };

static struct patch *newest;

void reverted_add(struct patch *patch) {
    patch->older = newest;
    newest = patch;
    for (size_t count = 1; patch && count < REVERTED_LIMIT; count++)
        patch = patch->older;
    if (patch) {
        patch_free(patch->older);
        patch->older = NULL;
    }
}

struct patch *reverted_take(uint64_t key) {
    struct patch **link = &newest;
    while (*link && (*link)->key != key)
        link = &(*link)->older;
    struct patch *found = *link;
    if (found)
        *link = found->older;
    return found;
}
