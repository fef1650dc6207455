#include "pagein/zone/writer.h"

#include "pagein/call/lock.h"
#include "pagein/sys/descriptors.h"
#include "pagein/sys/isolated.h"
#include "pagein/zone/window.h"

#include <linux/membarrier.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

enum { CODE = PROT_READ | PROT_EXEC };

struct change {
    uintptr_t to;
    const void *bytes;
    size_t size;
    struct span pages; /* that hold the bytes */
    int protection;
    bool is_done;
};

static int memory_file = -1;

/* The pages that are writable just now, for writer_recover() to close again. */
static struct span opened;
static int opened_protection;

static bool has_replaced_pages, has_shared_pages;

static bool write_all(int file, const void *bytes, size_t size, size_t offset) {
    for (long count; size; size -= (size_t)count, offset += (size_t)count, bytes = (const uint8_t *)bytes + count)
        if ((count = kernel(pwrite64, file, bytes, size, offset)) <= 0)
            return false;
    return true;
}

/* ---- Changing pages in place ---- */

static bool write_through_proc(const struct change *change) {
    if (memory_file < 0)
        memory_file = open_file("/proc/self/mem", O_WRONLY);
    return memory_file >= 0 && write_all(memory_file, change->bytes, change->size, change->to);
}

static void close_pages(void) {
    if (opened.end)
        kernel(mprotect, opened.start, opened.end - opened.start, opened_protection);
    opened.end = 0;
}

static bool write_with_permission(const struct change *change) {
    if (has_shared_pages && change->protection == CODE)
        return false; /* the change would show in every relative by fork */
    opened_protection = change->protection;
    opened.start = change->pages.start;
    keep_store_order();
    opened.end = change->pages.end;
    const uint8_t *bytes = change->bytes;
    bool writable = !kernel(mprotect, opened.start, opened.end - opened.start, change->protection | PROT_WRITE);
    if (writable && change->size == 2 && change->to % 2 == 0) /* a stub's opcode, which other threads may be running */
        __atomic_store_n((uint16_t *)change->to, (uint16_t)(bytes[0] | bytes[1] << 8), __ATOMIC_RELAXED);
    else if (writable)
        __builtin_memcpy((void *)change->to, change->bytes, change->size);
    close_pages();
    return writable;
}

/* A refusal may be logged, as SELinux does, so there is only one. */
static bool write_in_window(struct change change) {
    static bool was_refused;
    if (was_refused || has_replaced_pages || memory_file >= 0)
        return false;
    change.pages = window_for((struct span){change.to, change.to + change.size});
    was_refused = change.pages.end && !write_with_permission(&change);
    return change.pages.end && !was_refused;
}

/* ---- Replacing pages. The kernel swaps a mapping in one step, so threads that run in it notice nothing. ---- */

static bool replace_from_memfd(const struct change *change) {
    size_t size = change->pages.end - change->pages.start;
    struct rlimit file_size = {0};
    kernel(prlimit64, 0, RLIMIT_FSIZE, 0, &file_size); /* writing past it would raise SIGXFSZ */
    int file = size <= file_size.rlim_cur ? (int)kernel(memfd_create, "thaw", MFD_CLOEXEC) : -1;
    if (file < 0)
        return false;
    has_replaced_pages = true;
    bool is_done = write_all(file, (const void *)change->pages.start, size, 0) &&
                   write_all(file, change->bytes, change->size, change->to - change->pages.start) &&
                   kernel(mmap, change->pages.start, size, change->protection, MAP_PRIVATE | MAP_FIXED, file) > 0;
    kernel(close, file);
    return is_done;
}

/* PR_SET_MDWE lets a second view of executable memory become writable, as long as that view stops being executable. */
static bool fill_through_second_view(long copy, size_t size, const struct change *change) {
    long view = kernel(mremap, copy, 0, size, MREMAP_MAYMOVE);
    if (view < 0)
        return false;
    bool is_writable = !kernel(mprotect, view, size, PROT_READ | PROT_WRITE);
    if (is_writable) {
        __builtin_memcpy((void *)view, (const void *)change->pages.start, size);
        __builtin_memcpy((uint8_t *)view + (change->to - change->pages.start), change->bytes, change->size);
    }
    kernel(munmap, view, size);
    return is_writable;
}

/* A fork child shares the new pages, so they are never written again. It must not inherit the writable view. */
static bool replace_from_shared_memory(const struct change *change) {
    size_t size = change->pages.end - change->pages.start;
    long copy = kernel(mmap, 0, size, change->protection, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (copy < 0)
        return false;
    has_replaced_pages = has_shared_pages = true;
    if (!kernel(madvise, copy, size, MADV_DONTFORK) && fill_through_second_view(copy, size, change) &&
        !kernel(madvise, copy, size, MADV_DOFORK) &&
        kernel(mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, change->pages.start) > 0)
        return true;
    kernel(munmap, copy, size);
    return false;
}

/* ---- Choosing a way ---- */

/* The thread's descriptors close when it exits. */
static void write_isolated(void *argument) {
    struct change *change = argument;
    int file = open_file("/proc/thread-self/mem", O_WRONLY);
    change->is_done = (file >= 0 && write_all(file, change->bytes, change->size, change->to)) ||
                      (change->protection == CODE && replace_from_memfd(change));
}

/* Whether the caller's own descriptor table is at most this doubtful. */
static bool may_use_descriptors(enum sharing tolerated, bool may_search) {
    return caller_is_alone() && (memory_file >= 0 || descriptors_sharing(may_search) <= tolerated);
}

static bool write_with_descriptors(const struct change *change) {
    return write_through_proc(change) || (change->protection == CODE && replace_from_memfd(change));
}

bool writer_write(uintptr_t to, const void *bytes, size_t size, int protection) {
    struct change change = {to, bytes, size, {align_down(to, PAGE), align_up(to + size, PAGE)}, protection, false};
    if (!size || write_in_window(change) || (may_use_descriptors(SHARING_NONE, false) && write_through_proc(&change)) ||
        write_with_permission(&change))
        return true;
    return (may_use_descriptors(SHARING_NONE, true) && write_with_descriptors(&change)) ||
           (run_isolated(write_isolated, &change) && change.is_done) ||
           (may_use_descriptors(SHARING_UNKNOWN, true) && write_with_descriptors(&change)) ||
           (protection == CODE && replace_from_shared_memory(&change));
}

void writer_drop_code(struct span pages) {
    /* Advice would leave a replaced page its memory and its mapping. */
    if (!has_replaced_pages || pages.start >= pages.end || !map_pages(pages.start, pages.end - pages.start, CODE))
        drop_pages(pages);
    else
        kernel(madvise, pages.start, pages.end - pages.start, MADV_NOHUGEPAGE); /* so that it merges with the rest */
}

void writer_sync_cores(void) {
    if (__libc_single_threaded || !kernel(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE))
        return;
    if (!kernel(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) &&
        !kernel(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE))
        return;
    /* Unmapping a page that was in use interrupts every CPU that runs this process, and the return serialises it. */
    static volatile uint8_t spare[PAGE] __attribute__((aligned(PAGE)));
    spare[0] = 1;
    drop_pages((struct span){(uintptr_t)spare, (uintptr_t)spare + PAGE});
}

bool writer_is_available(void) {
    uintptr_t page = map_pages(0, PAGE, CODE);
    bool available = page && writer_write(page, "\xcc", 1, CODE);
    if (page)
        kernel(munmap, page, PAGE);
    return available;
}

void writer_finish(void) {
    if (memory_file >= 0)
        kernel(close, memory_file);
    memory_file = -1;
}

void writer_recover(void) {
    close_pages();
}
