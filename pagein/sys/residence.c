#include "pagein/sys/residence.h"

#include "pagein/sys/descriptors.h"

size_t resident_page_bytes(struct span span) {
    uint8_t pages[1024] = {0};
    size_t size = 0;
    for (uintptr_t at = align_down(span.start, PAGE); span.start < span.end && at < span.end;
         at += sizeof pages * PAGE) {
        size_t count = smaller(sizeof pages, (align_up(span.end, PAGE) - at) / PAGE);
        bool is_known = !kernel(mincore, at, count * PAGE, pages);
        while (count--)
            size += !is_known || pages[count] & 1 ? PAGE : 0;
    }
    return size;
}

struct count {
    struct span left; /* of whole pages */
    size_t bytes;
};

static void count_in_page_map(void *argument) {
    enum { PRESENT_BIT = 63, FILE_BIT = 61 };
    struct count *count = argument;
    uint64_t pages[128] = {0};
    int file = open_file("/proc/thread-self/pagemap", O_RDONLY);
    if (file < 0)
        return;
    while (count->left.start < count->left.end) {
        size_t size = smaller(sizeof pages, (count->left.end - count->left.start) / PAGE * sizeof *pages);
        if (kernel(pread64, file, pages, size, count->left.start / PAGE * sizeof *pages) != (long)size)
            break;
        for (size_t i = 0; i < size / sizeof *pages; i++, count->left.start += PAGE)
            count->bytes += pages[i] >> PRESENT_BIT && !(pages[i] >> FILE_BIT & 1) ? PAGE : 0;
    }
    kernel(close, file);
}

size_t written_page_bytes(struct span span) {
    struct count count = {{align_down(span.start, PAGE), align_up(span.end, PAGE)}, 0};
    if (count.left.end - count.left.start > 2 * (size_t)PAGE)
        with_private_descriptors(count_in_page_map, &count);
    return count.bytes + resident_page_bytes(count.left);
}
