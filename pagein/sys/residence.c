#include "pagein/sys/residence.h"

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
