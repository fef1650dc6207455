#include "jit/host/tiers/address_index.h"

#include "base/hash.h"
#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

#include <string.h>

enum { FEWEST_SLOTS = 16 };

struct index_table {
    size_t capacity, used; /* a power of two; and how many slots are not NULL */
    void *slots[];
};

static char removed; /* a slot that points here held an item, and a search goes on past it */

static size_t table_size(size_t capacity) {
    return sizeof(struct index_table) + capacity * sizeof(void *);
}

static bool is_item(const void *slot) {
    return slot && slot != &removed;
}

static const void *key_of(const struct index *index, const void *item) {
    const void *key;
    memcpy(&key, (const char *)item + index->key_offset, sizeof key);
    return key;
}

/* The slot of the item with this key, or else the one that such an item should take. */
static void **slot_of(const struct index *index, const void *key) {
    void **vacant = NULL;
    for (size_t i = hash_word(0, (uintptr_t)key);; i++) {
        void **slot = &index->table->slots[i & (index->table->capacity - 1)];
        if (!*slot)
            return vacant ? vacant : slot;
        if (is_item(*slot) && key_of(index, *slot) == key)
            return slot;
        if (!is_item(*slot) && !vacant)
            vacant = slot;
    }
}

void *index_find(const struct index *index, const void *key) {
    void *slot = index->table ? *slot_of(index, key) : NULL;
    return is_item(slot) ? slot : NULL;
}

static void place(struct index *index, void *item) {
    void **slot = slot_of(index, key_of(index, item));
    index->table->used += !*slot;
    keep_store_order();
    *slot = item;
}

static bool rebuild(struct index *index) {
    struct index_table *old = index->table;
    size_t count = 0, capacity = FEWEST_SLOTS;
    for (size_t i = 0; old && i < old->capacity; i++)
        count += is_item(old->slots[i]);
    while (capacity < 2 * count)
        capacity *= 2;
    struct index rebuilt = {index->key_offset, pager_allocate(table_size(capacity), _Alignof(struct index_table))};
    if (!rebuilt.table)
        return false;
    rebuilt.table->capacity = capacity;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (is_item(old->slots[i]))
            place(&rebuilt, old->slots[i]);
    __atomic_store_n(&index->table, rebuilt.table, __ATOMIC_RELEASE);
    if (old)
        pager_release(old, table_size(old->capacity));
    return true;
}

bool index_put(struct index *index, void *item) {
    if ((!index->table || index->table->used >= index->table->capacity / 4 * 3) && !rebuild(index))
        return false;
    place(index, item);
    return true;
}

void index_remove(struct index *index, const void *key) {
    if (index_find(index, key))
        *slot_of(index, key) = &removed;
}
