/* A hash table from names to numbers, which only grows. It borrows the names. */
#ifndef THAW_BASE_NAME_MAP_H
#define THAW_BASE_NAME_MAP_H

#include "base/bytes.h"

#define NAME_ABSENT UINT32_MAX

/* Starts as {0}. Running out of memory sets `failed` and drops the name, so a writer checks once, at its end. */
struct name_map {
    struct name_slot *slots;
    size_t count, capacity;
    bool failed;
};

/* Returns the name's number, which is `number` unless the name was there already. */
uint32_t name_map_add(struct name_map *map, const char *name, size_t length, uint32_t number);

/* NAME_ABSENT if the name was never added. */
uint32_t name_map_find(const struct name_map *map, const char *name, size_t length);

void name_map_free(struct name_map *map);

#endif
