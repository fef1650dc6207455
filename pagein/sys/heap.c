#include "pagein/sys/heap.h"

enum { HEAP_GRANULE_LOG2 = 4, HEAP_SIZE_LIMIT = 1 << 30, SMALLEST_HEAP = 1 << 20, SCRATCH_STEP = 64 << 10 };

struct area heap;

static struct scratch {
    uintptr_t address;
    size_t size;
} scratches[SCRATCH_USE_COUNT];

/* A smaller heap is tried only where its room has to be reserved, and a limit forbids that. */
static bool claim_heap(void) {
    struct region room;
    for (size_t size = HEAP_SIZE_LIMIT; size >= SMALLEST_HEAP; size /= 4) {
        size_t bitmap_size = area_bitmap_size(size, HEAP_GRANULE_LOG2);
        if (!region_claim(&room, bitmap_size + size))
            continue;
        struct region bitmap = region_split(&room, bitmap_size);
        area_init(&heap, room, HEAP_GRANULE_LOG2, bitmap);
        keep_store_order();
        if (area_allocate(&heap, 1, 1)) /* the null reference */
            return true;
        region_release(&heap.bitmap);
        region_release(&heap.memory);
    }
    return false;
}

void *heap_allocate_aligned(size_t size, size_t alignment) {
    if (!(heap.top && area_is_used(&heap, heap.span.start)) && !claim_heap())
        return NULL;
    return (void *)area_allocate(&heap, larger(size, 1), alignment);
}

void heap_release(void *memory, size_t size) {
    if (memory)
        area_release_data(&heap, (uintptr_t)memory, larger(size, 1));
}

void *scratch_get(enum scratch_use use, size_t size) {
    struct scratch *scratch = &scratches[use], old = *scratch;
    if (old.size && size <= old.size)
        return (void *)old.address;
    size = align_up(size + 1, SCRATCH_STEP);
    uintptr_t address = map_pages(0, size, PROT_READ | PROT_WRITE);
    if (!address)
        return NULL;
    scratch->address = address;
    keep_store_order();
    scratch->size = size;
    if (old.size)
        kernel(munmap, old.address, old.size);
    return (void *)address;
}

struct span scratch_span(enum scratch_use use) {
    return (struct span){scratches[use].address, scratches[use].address + scratches[use].size};
}

void scratch_drop(enum scratch_use use, size_t keep) {
    drop_pages((struct span){scratches[use].address + keep, scratches[use].address + scratches[use].size});
}
