/*
 * The code generator's memory, and its one way to give up. All that a compile allocates lies in arenas, so a pass can
 * decline a function from any depth with a longjmp, and leak nothing. The alternative, an error code, would have every
 * lowering go on with made-up values until someone looked.
 */
#ifndef THAW_JIT_CODEGEN_ARENA_H
#define THAW_JIT_CODEGEN_ARENA_H

#include "base/bytes.h"

#include <setjmp.h>

#define NONE UINT32_MAX

struct escape {
    jmp_buf jump;
    const char *reason;
};

/* Starts as {escape}. Running out of memory declines the function. */
struct arena {
    struct escape *escape;
    struct arena_chunk *chunks; /* the newest first */
    uint8_t *next;
    size_t left;
};

_Noreturn void decline(const struct arena *arena, const char *reason);

void arena_add_chunk(struct arena *arena, size_t size);
/* Frees every allocation, but keeps the newest chunk for the next ones. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);

/* The bytes are not initialised. */
static inline void *arena_allocate(struct arena *arena, size_t size) {
    size = align_up(size, sizeof(uint64_t));
    if (size >= arena->left)
        arena_add_chunk(arena, size);
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

#define NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, sizeof(type) * (count)))
#define NEW_ZEROED(arena, type, count)                                                                                 \
    ((type *)__builtin_memset(NEW_ARRAY(arena, type, count), 0, sizeof(type) * (count)))

/* An array that grows. It starts as {0}, and a push may move its items. */
#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        uint32_t count, capacity;                                                                                      \
    }

/* Returns a copy of the items with more room, and updates `*capacity`. */
void *arena_grow(struct arena *arena, const void *items, size_t item_size, uint32_t *capacity);

#define PUSH(arena, array, ...)                                                                                        \
    do {                                                                                                               \
        __typeof__(*(array).items) pushed = __VA_ARGS__;                                                               \
        if ((array).count == (array).capacity)                                                                         \
            (array).items = arena_grow(arena, (array).items, sizeof(__typeof__(pushed)), &(array).capacity);           \
        (array).items[(array).count++] = pushed;                                                                       \
    } while (0)

/* A hash table from pointers to pointers. Starts as {0}. */
struct pointer_map {
    struct pointer_pair {
        const void *key;
        void *value;
    } *pairs;
    uint32_t count, capacity;
};

/* The pair that has the key, or else the free one that would get it. The map must have a capacity. */
static inline struct pointer_pair *pointer_map_probe(const struct pointer_map *map, const void *key) {
    uint32_t index = (uint32_t)((uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    for (;; index++) {
        struct pointer_pair *pair = &map->pairs[index & (map->capacity - 1)];
        if (pair->key == key || !pair->key)
            return pair;
    }
}

/* NULL if the key is absent. */
static inline void *pointer_map_find(const struct pointer_map *map, const void *key) {
    return map->capacity ? pointer_map_probe(map, key)->value : NULL;
}

/* The key must be absent. */
void pointer_map_add(struct arena *arena, struct pointer_map *map, const void *key, const void *value);

#endif
