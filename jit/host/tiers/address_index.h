/*
 * Finds an item by an address that it holds. This is an open-addressed table in the pager's memory, and each change is
 * one store, so a fork child finds it whole whatever another thread was doing.
 */
#ifndef THAW_JIT_HOST_TIERS_ADDRESS_INDEX_H
#define THAW_JIT_HOST_TIERS_ADDRESS_INDEX_H

#include <stdbool.h>
#include <stddef.h>

/* Starts with `key_offset` set, to where an item holds its address, and the rest zero. */
struct index {
    size_t key_offset;
    struct index_table *table;
};

void *index_find(const struct index *index, const void *key);
/* Replaces any item with the same key. False if memory ran out. */
bool index_put(struct index *index, void *item);
void index_remove(struct index *index, const void *key);

#endif
