#include "loader/module/ranges.h"

#include <search.h>
#include <stddef.h>

static void *tree;

/* Ranges that overlap are equal, so that a range of one byte finds the range that holds it. */
static int compare(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

bool range_add(struct range *range, struct piece *piece) {
    if (range->start == range->end)
        return true;
    range->piece = tsearch(range, &tree, compare) ? piece : NULL;
    return range->piece;
}

void range_remove(struct range *range) {
    if (range->piece)
        tdelete(range, &tree, compare);
    range->piece = NULL;
}

struct piece *range_owner(uintptr_t address) {
    struct range **found = tfind(&(struct range){address, address + 1, NULL}, &tree, compare);
    return found ? (*found)->piece : NULL;
}
