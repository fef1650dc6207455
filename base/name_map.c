#include "base/name_map.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct name_slot {
    const char *name; /* NULL if the slot is free */
    size_t length;
    uint32_t hash, number;
};

/* The name's slot, or the free one where it belongs. */
static struct name_slot *probe(const struct name_map *map, const char *name, size_t length, uint32_t hash) {
    for (size_t i = hash;; i++) {
        struct name_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->name || (slot->hash == hash && slot->length == length && !memcmp(slot->name, name, length)))
            return slot;
    }
}

static bool grow(struct name_map *map) {
    struct name_map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : 16;
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct name_slot *slot = &map->slots[i];
        if (slot->name)
            *probe(&larger, slot->name, slot->length, slot->hash) = *slot;
    }
    free(map->slots);
    *map = larger;
    return true;
}

uint32_t name_map_add(struct name_map *map, const char *name, size_t length, uint32_t number) {
    if (2 * map->count >= map->capacity && !grow(map)) {
        map->failed = true;
        return number;
    }
    uint32_t hash = (uint32_t)hash_bytes(0, name, length);
    struct name_slot *slot = probe(map, name, length, hash);
    if (!slot->name) {
        *slot = (struct name_slot){name, length, hash, number};
        map->count++;
    }
    return slot->number;
}

uint32_t name_map_find(const struct name_map *map, const char *name, size_t length) {
    if (!map->count)
        return NAME_ABSENT;
    const struct name_slot *slot = probe(map, name, length, (uint32_t)hash_bytes(0, name, length));
    return slot->name ? slot->number : NAME_ABSENT;
}

void name_map_free(struct name_map *map) {
    free(map->slots);
    *map = (struct name_map){0};
}
