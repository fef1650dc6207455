/*
 * Reads memory for the scans in memory_scan.c and stacks.c. For each mapping that may hold a stack, it asks the page
 * map or mincore() which pages were touched, and hands runs of those to the reader. A page is read in place only if
 * that cannot fault, and is otherwise copied by the kernel. A page that matters and cannot be read fails the scan.
 */
#include "pagein/proof/pages.h"

#include "pagein/sys/heap.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/valgrind.h"

#include <sys/ioctl.h>
#include <sys/sysinfo.h>

enum { CHUNK = 4 * PAGE, BATCH = PAGE / sizeof(uint64_t) /* pages that are looked up at once */ };

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_FILES (UINT64_C(1) << 61)
#define PAGE_IS_GUARD (UINT64_C(1) << 58)

/* Looking up every page of a mapping of this size takes a millisecond. */
#define HUGE_MAPPING ((size_t)1 << 30)
/* Only a sanitizer's shadow memory is this large, touched, and kept out of core files. */
#define SHADOW_MAPPING ((size_t)1 << 40)
/* A larger shared mapping is a database's pool, of which this process reads what it has touched itself. */
#define SMALL_SHARED_MAPPING ((size_t)64 << 20)

static struct span whole_words(struct span span) {
    return (struct span){align_up(span.start, sizeof(uint64_t)), align_down(span.end, sizeof(uint64_t))};
}

static bool count_bytes(struct page_reader *reader, struct span span) {
    reader->bytes_read += span.end - span.start;
    reader->failed |= reader->byte_limit && reader->bytes_read > reader->byte_limit;
    return !reader->failed;
}

/* Whether reading the span raises no signal, as a guard page, a protection key or a truncated file would. Always false
 * before Linux 5.14. */
static bool can_read_in_place(struct span span) {
    uintptr_t first = align_down(span.start, PAGE);
    return !runs_on_valgrind() && !kernel(madvise, first, span.end - first, MADV_POPULATE_READ);
}

/* Visits copies of the span's pages. Reads through `memory_file` if that is not negative, which reaches even pages that
 * the program may not read. */
static void read_copies(struct page_reader *reader, struct span span, int memory_file) {
    uint64_t *copy = scratch_get(SCRATCH_BYTES, CHUNK);
    reader->failed |= !copy;
    while (!reader->failed && span.start < span.end) {
        size_t size = smaller(span.end - span.start, CHUNK - span.start % PAGE);
        long count = memory_file < 0 ? proc_read_memory(copy, span.start, size)
                                     : kernel(pread64, memory_file, copy, size, span.start);
        if (count > 0)
            reader->visit(reader, copy, (struct span){span.start, span.start + (size_t)count});
        /* A guard page, a device's memory, or one that has just been unmapped: none holds a stack. */
        reader->failed |= count <= 0 && count != -EFAULT;
        span.start = count > 0 ? span.start + (size_t)count : align_down(span.start, PAGE) + PAGE;
    }
}

/* `doubtful` is the part that might fault. */
static void read_span(struct page_reader *reader, struct span span, struct span doubtful) {
    span = whole_words(span);
    if (span.start >= span.end || !count_bytes(reader, span))
        return;
    if (reader->is_alone && can_read_in_place(doubtful))
        reader->visit(reader, (const uint64_t *)span.start, span);
    else
        read_copies(reader, span, -1);
}

void pages_read(struct page_reader *reader, struct span span) {
    read_span(reader, span, span);
}

/* A program may take away its own right to read a parked stack. */
static void read_protected(struct page_reader *reader, struct span span) {
    if (reader->is_copy) {
        reader->failed |= kernel(mprotect, span.start, span.end - span.start, PROT_READ) != 0;
        pages_read(reader, span);
        return;
    }
    int memory_file = open_file("/proc/thread-self/mem", O_RDONLY);
    reader->failed |= memory_file < 0;
    if (memory_file < 0)
        return;
    if (count_bytes(reader, span))
        read_copies(reader, whole_words(span), memory_file);
    kernel(close, memory_file);
}

/* Shared pages can be mapped a second time, with a protection of our choosing. Those that cannot are a device's. */
static void read_through_alias(struct page_reader *reader, struct span span) {
    uintptr_t first = align_down(span.start, PAGE);
    size_t size = align_up(span.end, PAGE) - first;
    long alias = kernel(mremap, first, 0, size, MREMAP_MAYMOVE);
    reader->failed |= alias == -ENOMEM || alias == -EAGAIN;
    if (alias < 0)
        return;
    if (!kernel(mprotect, alias, size, PROT_READ))
        pages_read(reader, (struct span){(uintptr_t)alias + span.start - first, (uintptr_t)alias + span.end - first});
    kernel(munmap, alias, size);
}

/* ---- Finding the touched pages ---- */

/* Returns the first page of the span that is present or swapped, or the span's end. The ioctl is PAGEMAP_SCAN; kernels
 * before 6.7 lack it, and the result is then 0. */
static uintptr_t skip_hole(const struct page_reader *reader, struct span span) {
    enum { SCAN_IS_PRESENT = 8, SCAN_IS_SWAPPED = 16 };
    uint64_t found[3] = {0};
    struct {
        uint64_t size, flags, start, end, walk_end, found, found_limit, page_limit, inverted, all_of, any_of, returned;
    } scan = {.size = sizeof scan,
              .start = align_down(span.start, PAGE),
              .end = align_up(span.end, PAGE),
              .found = (uintptr_t)found,
              .found_limit = 1,
              .page_limit = 1,
              .any_of = SCAN_IS_PRESENT | SCAN_IS_SWAPPED};
    long count = runs_on_valgrind() ? -1 : kernel(ioctl, reader->page_map, _IOWR('f', 16, scan), &scan);
    return count < 0 ? 0 : count ? found[0] : span.end;
}

enum page_use {
    PAGE_UNTOUCHED,
    PAGE_TOUCHED,
    PAGE_OWN,      /* private and present, so that reading it cannot fault */
    PAGE_UNMAPPED, /* shared, and not in this process's tables just now */
};

static bool mark_by_page_map(const struct page_reader *reader, const struct mapping *mapping, uintptr_t first,
                             size_t count, uint8_t *uses) {
    uint64_t *entries = scratch_get(SCRATCH_TOKENS, PAGE);
    long size = (long)(count * sizeof *entries);
    if (!entries || kernel(pread64, reader->page_map, entries, size, first / PAGE * sizeof *entries) != size)
        return false;
    uint64_t excluded = PAGE_IS_GUARD | (mapping->is_shared ? 0 : PAGE_IS_FILES);
    for (size_t i = 0; i < count; i++)
        if (entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) && !(entries[i] & excluded))
            uses[i] = entries[i] & PAGE_IS_PRESENT && !mapping->is_shared ? PAGE_OWN : PAGE_TOUCHED;
    return true;
}

/* Whether pages count that another process has touched, or that the page map cannot tell from untouched ones. */
static bool has_pages_outside_map(const struct mapping *mapping) {
    return mapping->is_shared &&
           (mapping->has_swap || (mapping->is_writable && !mapping->is_on_disk &&
                                  mapping->span.end - mapping->span.start <= SMALL_SHARED_MAPPING));
}

/* Fills `uses` from page `first` on. mincore() cannot see swap, nor can the page map for shared memory. */
static bool find_uses(const struct page_reader *reader, const struct mapping *mapping, uintptr_t first, size_t count,
                      uint8_t *uses) {
    bool has_page_map = reader->page_map >= 0;
    bool is_unknown = mapping->has_swap && (mapping->is_shared || !has_page_map);
    __builtin_memset(uses, is_unknown ? PAGE_TOUCHED : PAGE_UNTOUCHED, count);
    if (is_unknown)
        return true;
    if (!has_page_map || has_pages_outside_map(mapping)) {
        long status = kernel(mincore, first, count * PAGE, uses);
        if (status && status != -ENOMEM /* it has just been unmapped */)
            return false;
        for (size_t i = 0; i < count; i++)
            uses[i] = !(uses[i] & 1) ? PAGE_UNTOUCHED : has_page_map ? PAGE_UNMAPPED : PAGE_TOUCHED;
    }
    return !has_page_map || mark_by_page_map(reader, mapping, first, count, uses);
}

static void read_run(struct page_reader *reader, const struct mapping *mapping, struct span run, enum page_use use) {
    if (use == PAGE_UNTOUCHED)
        return;
    /* A protection key covers a whole mapping, so one of its own pages answers for the rest. */
    if (mapping->is_readable)
        read_span(reader, run, use == PAGE_OWN ? (struct span){run.start, run.start + 1} : run);
    else if (mapping->is_shared)
        read_through_alias(reader, run);
    else
        read_protected(reader, run);
    /* Drops the shared pages that the read has mapped in. That is unsafe beside other threads: one could have put
     * private memory there by now, whose contents would be lost. */
    if (use == PAGE_UNMAPPED && reader->is_alone)
        drop_pages(run);
}

static void read_mapping(struct page_reader *reader, const struct mapping *mapping, struct span span) {
    uint8_t uses[BATCH];
    for (bool is_in_hole = !has_pages_outside_map(mapping); !reader->failed && span.start < span.end;) {
        if (is_in_hole && span.end - span.start > (size_t)BATCH * PAGE)
            span.start = larger(span.start, skip_hole(reader, span));
        uintptr_t first = align_down(span.start, PAGE);
        size_t count = smaller((align_up(span.end, PAGE) - first) / PAGE, BATCH);
        if (span.start >= span.end || (reader->failed = !find_uses(reader, mapping, first, count, uses)))
            return;
        for (size_t i = 0, end; i < count; i = end) {
            for (end = i + 1; end < count && uses[end] == uses[i];)
                end++;
            struct span run = {larger(span.start, first + i * PAGE), smaller(span.end, first + end * PAGE)};
            read_run(reader, mapping, run, uses[i]);
        }
        is_in_hole = !has_pages_outside_map(mapping) && uses[count - 1] == PAGE_UNTOUCHED;
        span.start = first + count * PAGE;
    }
}

/* Memory with no file on a disk counts whatever its protection, since a program can protect a parked stack. */
bool may_hold_stack(const struct mapping *mapping) {
    if (mapping->is_untouched || (mapping->is_not_dumped && mapping->span.end - mapping->span.start >= SHADOW_MAPPING))
        return false;
    bool is_memory = mapping->is_shared ? !mapping->is_on_disk : !mapping->has_file;
    return mapping->is_writable || (!mapping->is_executable && is_memory && (intptr_t)mapping->span.start > 0);
}

void pages_read_touched(struct page_reader *reader, struct span span) {
    bool is_valgrind = runs_on_valgrind();
    for (const struct mapping *each = mapping_from(span.start); each < mappings_end() && each->span.start < span.end;
         each++)
        if (may_hold_stack(each) && !(is_valgrind && is_valgrinds_address(each->span.start)))
            read_mapping(reader, each,
                         (struct span){larger(span.start, each->span.start), smaller(span.end, each->span.end)});
}

/* Whether the scan needs the mappings' details (mappings.h): if there is no page map, if swap is in use, or if a huge
 * mapping's holes cannot be skipped. */
static bool needs_details(const struct page_reader *reader) {
    struct sysinfo system = {0};
    if (reader->page_map < 0 || kernel(sysinfo, &system) || system.freeswap != system.totalswap)
        return true;
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if (mapping->span.end - mapping->span.start >= HUGE_MAPPING)
            return !skip_hole(reader, mapping->span);
    return false;
}

void pages_begin(struct page_reader *reader) {
    static uint64_t sufficient_serial;
    reader->page_map = open_file("/proc/thread-self/pagemap", O_RDONLY);
    if (mappings_serial != sufficient_serial && needs_details(reader) && !mappings_read(true))
        reader->failed = true;
    else
        sufficient_serial = mappings_serial;
}

bool pages_end(struct page_reader *reader) {
    if (reader->page_map >= 0)
        kernel(close, reader->page_map);
    return !reader->failed;
}
