#include "base/sparse_copy.h"

#include "base/buffer.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, CUT_SHORT = -1 };
enum page_state { WANTED = 1, PRESENT = 2, LASTING = 4 };

static size_t page_count(size_t size) {
    return align_up(size, PAGE_BYTES) / PAGE_BYTES;
}

/* The windows follow the file's pages. */
static size_t mapping_size(size_t size) {
    return page_count(size) * PAGE_BYTES + (size_t)SPARSE_WINDOW_COUNT * SPARSE_WINDOW_SIZE;
}

struct sparse_copy *sparse_copy_open(const char *path, int descriptor, const struct stat *status) {
    size_t size = (size_t)status->st_size;
    struct sparse_copy *copy = calloc(1, sizeof *copy + page_count(size));
    uint8_t *bytes =
        copy ? mmap(NULL, mapping_size(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        free(copy);
        return NULL;
    }
    madvise(bytes, mapping_size(size), MADV_NOHUGEPAGE);
    *copy = (struct sparse_copy){path, bytes, size, descriptor, .opened = *status};
    for (size_t i = 0; i < SPARSE_WINDOW_COUNT; i++)
        copy->windows[i].bytes = bytes + mapping_size(size) - (i + 1) * SPARSE_WINDOW_SIZE;
    return copy;
}

void sparse_copy_close(struct sparse_copy *copy) {
    munmap(copy->bytes, mapping_size(copy->size));
    close(copy->descriptor);
    free(copy);
}

/* Returns where the read ended: at `end`, or at the end of the file. */
static size_t read_range(struct sparse_copy *copy, uint8_t *to, size_t start, size_t end) {
    end = end < copy->size ? end : copy->size;
    for (size_t at = start; at < end;) {
        ssize_t count = pread(copy->descriptor, to + (at - start), end - at, (off_t)at);
        if (count > 0) {
            at += (size_t)count;
        } else if (!count || errno != EINTR) {
            copy->error = count ? errno : CUT_SHORT;
            memset(to + (at - start), 0, end - at);
            break;
        }
    }
    return end;
}

void sparse_copy_want(struct sparse_copy *copy, const uint8_t *bytes, size_t size, bool is_lasting) {
    if (!copy || !size)
        return;
    size_t start = (size_t)(bytes - copy->bytes);
    for (size_t page = start / PAGE_BYTES; page < page_count(start + size); page++)
        copy->pages[page] |= WANTED | (is_lasting ? LASTING : 0);
}

/* Finds the next run of pages, from `*end` on, in which the bits of `mask` are those of `state`. */
static bool next_run(const struct sparse_copy *copy, unsigned mask, unsigned state, size_t *first, size_t *end) {
    size_t count = page_count(copy->size);
    for (*first = *end; *first < count && (copy->pages[*first] & mask) != state;)
        ++*first;
    for (*end = *first; *end < count && (copy->pages[*end] & mask) == state;)
        ++*end;
    return *first < *end;
}

static void read_pages(struct sparse_copy *copy, size_t first, size_t end) {
    prefault(copy->bytes + first * PAGE_BYTES, (end - first) * PAGE_BYTES);
    read_range(copy, copy->bytes + first * PAGE_BYTES, first * PAGE_BYTES, end * PAGE_BYTES);
    while (first < end)
        copy->pages[first++] |= PRESENT;
}

void sparse_copy_fill(struct sparse_copy *copy) {
    for (size_t first, end = 0; copy && next_run(copy, WANTED | PRESENT, WANTED, &first, &end);)
        read_pages(copy, first, end);
}

void sparse_copy_shrink(struct sparse_copy *copy) {
    for (size_t first, end = 0; copy && next_run(copy, LASTING, 0, &first, &end);) {
        madvise(copy->bytes + first * PAGE_BYTES, (end - first) * PAGE_BYTES, MADV_DONTNEED);
        memset(copy->pages + first, 0, end - first);
    }
}

const uint8_t *sparse_copy_peek(struct sparse_copy *copy, unsigned window, const uint8_t *bytes, size_t size) {
    if (!copy || !size)
        return bytes;
    struct window *view = &copy->windows[window];
    size_t start = (size_t)(bytes - copy->bytes), end = start + size, absent = start / PAGE_BYTES;
    if (start >= view->start && end <= view->end)
        return view->bytes + (start - view->start);
    while (absent < page_count(end) && copy->pages[absent] & PRESENT)
        absent++;
    if (absent < page_count(end) && size <= SPARSE_WINDOW_SIZE) {
        view->start = start;
        view->end = read_range(copy, view->bytes, start, start + SPARSE_WINDOW_SIZE);
        return view->bytes;
    }
    /* A page that is present is never read again, since the reader may have checked it. */
    for (size_t first = absent; first < page_count(end); first = absent + 1) {
        for (absent = first; absent < page_count(end) && !(copy->pages[absent] & PRESENT);)
            absent++;
        read_pages(copy, first, absent);
    }
    return bytes;
}

int sparse_copy_check(const struct sparse_copy *copy) {
    struct stat now;
    if (!copy)
        return 0;
    if (copy->error > 0 || fstat(copy->descriptor, &now))
        return fail(THAW_EIO, "%s: cannot read it: %s; check its disk", copy->path,
                    strerror(copy->error > 0 ? copy->error : errno));
    if (copy->error || now.st_size != copy->opened.st_size || now.st_mtim.tv_sec != copy->opened.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != copy->opened.st_mtim.tv_nsec)
        return fail(THAW_EIO, "%s: it changed while it was being read; try again once it is complete", copy->path);
    return 0;
}
