#include "pagein/sys/list.h"

#include "pagein/sys/heap.h"

static bool grow(struct list *list, size_t item_size) {
    size_t capacity = larger(2 * list->capacity, 4);
    void *grown = heap_allocate(capacity * item_size);
    if (!grown)
        return false;
    if (list->items)
        __builtin_memcpy(grown, list->items, list->count * item_size);
    heap_release(list->items, list->capacity * item_size);
    list->items = grown;
    list->capacity = capacity;
    return true;
}

void *list_insert(struct list *list, size_t index, size_t item_size) {
    if (list->count == list->capacity && !grow(list, item_size))
        return NULL;
    uint8_t *item = (uint8_t *)list->items + index * item_size;
    __builtin_memmove(item + item_size, item, (list->count++ - index) * item_size);
    return item;
}

size_t list_search(const struct list *list, uintptr_t key, size_t item_size) {
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (load64((const uint8_t *)list->items + middle * item_size) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
