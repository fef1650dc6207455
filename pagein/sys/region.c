#include "pagein/sys/region.h"

/* 16 TiB that lie far from the executable and from the libraries, in each of the kernel's layouts. */
#define REMOTE_START ((uintptr_t)0x3000 << 32)

/* Kernels before 4.17 take the address for a hint. */
static bool map_if_vacant(struct span span, int protection) {
    size_t size = span.end - span.start;
    /* MAP_STACK rules out huge pages from the start. Later advice would leave locked pages a mapping of their own. */
    long address = kernel(mmap, span.start, size, protection,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_FIXED_NOREPLACE, -1);
    if (address > 0 && (uintptr_t)address != span.start)
        kernel(munmap, address, size);
    return (uintptr_t)address == span.start;
}

/* As random as the address of this library, and another with each call. */
static uintptr_t pick_remote_address(void) {
    static uint64_t count;
    return REMOTE_START + (((uintptr_t)&count + ++count) * UINT64_C(0x9e3779b97f4a7c15) >> 32) * PAGE;
}

bool region_claim(struct region *region, size_t size) {
    uintptr_t start = pick_remote_address();
    /* Some sanitizers and emulators keep those addresses for themselves. */
    bool is_remote = map_if_vacant((struct span){start, start + PAGE}, PROT_NONE);
    if (is_remote)
        kernel(munmap, start, PAGE);
    else if (!(start = map_pages(0, size, PROT_NONE)))
        return false;
    *region = (struct region){
        .span = {start, start}, .limit = start + size, .protection = PROT_READ | PROT_WRITE, .is_reserved = !is_remote};
    return true;
}

struct region region_split(struct region *region, size_t size) {
    struct region first = *region;
    first.limit = region->span.start = region->span.end = first.span.start + size;
    return first;
}

static bool open_reserved(const struct region *region, struct span more) {
    if (region->protection & PROT_WRITE && kernel(mprotect, more.start, more.end - more.start, region->protection))
        return false;
    kernel(madvise, more.start, more.end - more.start, MADV_DODUMP);
    return true;
}

/* msync() does nothing to these pages, and fails if they are not mapped. */
static void settle(struct region *region) {
    if (region->unsettled_end > region->span.end &&
        !kernel(msync, region->span.end, region->unsettled_end - region->span.end, MS_ASYNC))
        region->span.end = region->unsettled_end;
    keep_store_order();
    region->unsettled_end = 0;
}

bool region_grow(struct region *region, uintptr_t end) {
    if (end <= region->span.end)
        return true;
    settle(region);
    struct span more = {region->span.end, align_up(end, PAGE)};
    if (more.start >= more.end)
        return true;
    region->unsettled_end = region->is_reserved ? 0 : more.end;
    bool has_grown = region->is_reserved ? open_reserved(region, more) : map_if_vacant(more, region->protection);
    if (has_grown) {
        /* A huge page would cost more than all that eviction saves. */
        kernel(madvise, more.start, more.end - more.start, MADV_NOHUGEPAGE);
        __atomic_store_n(&region->span.end, more.end, __ATOMIC_RELEASE); /* for readers that take no lock */
    }
    keep_store_order();
    region->unsettled_end = 0;
    return has_grown;
}

void region_shrink(struct region *region, uintptr_t end) {
    if (region->is_reserved || end >= region->span.end)
        return;
    settle(region);
    region->unsettled_end = region->span.end;
    keep_store_order();
    region->span.end = end;
    if (kernel(munmap, end, region->unsettled_end - end))
        region->span.end = region->unsettled_end;
    keep_store_order();
    region->unsettled_end = 0;
}

void region_release(const struct region *region) {
    kernel(munmap, region->span.start, (region->is_reserved ? region->limit : region->span.end) - region->span.start);
}
