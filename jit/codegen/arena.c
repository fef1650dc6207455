#include "jit/codegen/arena.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CHUNK = 32 << 10, SMALLEST_ARRAY = 32, SMALLEST_MAP = 64 };

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    uint8_t bytes[];
};

void decline(const struct arena *arena, const char *reason) {
    arena->escape->reason = reason;
    longjmp(arena->escape->jump, 1);
}

void arena_add_chunk(struct arena *arena, size_t size) {
    size += arena->chunks ? arena->chunks->size : SMALLEST_CHUNK;
    struct arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        decline(arena, "a lack of memory");
    *chunk = (struct arena_chunk){arena->chunks, size};
    *arena = (struct arena){arena->escape, chunk, chunk->bytes, size};
}

static void free_chunks(struct arena_chunk *chunk) {
    for (struct arena_chunk *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
}

void arena_reset(struct arena *arena) {
    struct arena_chunk *newest = arena->chunks;
    if (!newest)
        return;
    free_chunks(newest->older);
    newest->older = NULL;
    *arena = (struct arena){arena->escape, newest, newest->bytes, newest->size};
}

void arena_free(struct arena *arena) {
    free_chunks(arena->chunks);
    *arena = (struct arena){.escape = arena->escape};
}

void *arena_grow(struct arena *arena, const void *items, size_t item_size, uint32_t *capacity) {
    if (*capacity > INT32_MAX / 2)
        decline(arena, "a huge function");
    uint32_t larger = *capacity ? 2 * *capacity : SMALLEST_ARRAY;
    void *copy = arena_allocate(arena, larger * item_size);
    if (*capacity)
        memcpy(copy, items, *capacity * item_size);
    *capacity = larger;
    return copy;
}

void pointer_map_add(struct arena *arena, struct pointer_map *map, const void *key, const void *value) {
    if (map->count >= map->capacity / 2) {
        uint32_t capacity = map->capacity ? 4 * map->capacity : SMALLEST_MAP;
        struct pointer_map larger = {NEW_ZEROED(arena, struct pointer_pair, capacity), map->count, capacity};
        for (uint32_t i = 0; i < map->capacity; i++)
            if (map->pairs[i].key)
                *pointer_map_probe(&larger, map->pairs[i].key) = map->pairs[i];
        *map = larger;
    }
    *pointer_map_probe(map, key) = (struct pointer_pair){key, (void *)value};
    map->count++;
}
