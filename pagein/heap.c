#include "pagein/heap.h"

#include <sys/resource.h>

enum { HEAP_GRANULE_LOG2 = 4, HEAP_SIZE_LIMIT = 1 << 30, HEAP_SIZE_STEP = 1 << 20, SCRATCH_STEP = 64 << 10 };

struct area heap;

static struct scratch {
    uintptr_t address;
    size_t size;
} scratches[SCRATCH_USE_COUNT];

/* One reservation, so that the number of mappings stays the same however much is loaded. */
static bool reserve_heap(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    kernel(getrlimit, RLIMIT_AS, &limit);
    size_t size = align_up(smaller(HEAP_SIZE_LIMIT, limit.rlim_cur / 16 + 1), HEAP_SIZE_STEP);
    size_t bitmap_size = area_bitmap_size(size, HEAP_GRANULE_LOG2);
    uintptr_t bitmap = map_pages(0, bitmap_size + size, PROT_NONE), start = bitmap + bitmap_size;
    if (!bitmap)
        return false;
    /* A huge page would cost more than all that eviction saves. */
    kernel(madvise, bitmap, bitmap_size + size, MADV_NOHUGEPAGE);
    area_init(&heap, (struct span){start, start + size}, HEAP_GRANULE_LOG2, (uint64_t *)bitmap);
    keep_store_order();
    /* The first granule is the null reference. */
    if (!kernel(mprotect, bitmap, bitmap_size, PROT_READ | PROT_WRITE) && area_allocate_data(&heap, 1, 1))
        return true;
    kernel(munmap, bitmap, bitmap_size + size);
    return false;
}

void *heap_allocate_aligned(size_t size, size_t alignment) {
    if (!(heap.top && area_is_used(&heap, heap.span.start)) && !reserve_heap())
        return NULL;
    return (void *)area_allocate_data(&heap, larger(size, 1), alignment);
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

void scratch_drop(enum scratch_use use, size_t keep) {
    drop_pages((struct span){scratches[use].address + keep, scratches[use].address + scratches[use].size});
}
