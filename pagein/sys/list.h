/* A growing array in the pager's heap. Needs the lock. */
#ifndef THAW_PAGEIN_SYS_LIST_H
#define THAW_PAGEIN_SYS_LIST_H

#include "pagein/sys/kernel.h"

/* Starts as {0}. A fork child may find one halfway through growing, so it resets its lists and lets them leak. */
struct list {
    void *items;
    size_t count, capacity;
};

/* Makes room for one item at `index` and returns it, or NULL if memory ran out. Any item may move. */
void *list_insert(struct list *list, size_t index, size_t item_size);

/* In a list whose items begin with a uintptr_t by which they are sorted: the first index whose key is `key` or more. */
size_t list_search(const struct list *list, uintptr_t key, size_t item_size);

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define FOR_EACH_ITEM(type, item, list)                                                                                \
    for (type * (item) = (list)->items; (item) < (type *)(list)->items + (list)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
