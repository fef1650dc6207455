#include "pagein/writer.h"

#include <linux/membarrier.h>
#include <sys/single_threaded.h>

static int memory_file = -1;

/* The pages that are writable just now, for a fork child to close again. */
static struct span opened;
static int opened_protection;

/* The shorter path opens faster, but leads nowhere once the first thread has exited. */
static bool write_through_file(uintptr_t to, const void *bytes, size_t size) {
    if (memory_file < 0)
        memory_file = open_file(__libc_single_threaded ? "/proc/self/mem" : "/proc/thread-self/mem", O_WRONLY);
    /* The comparison catches a descriptor that another thread of the program has closed and reused. */
    return memory_file >= 0 && kernel(pwrite64, memory_file, bytes, size, to) == (long)size &&
           !__builtin_memcmp((const void *)to, bytes, size);
}

static void close_pages(void) {
    if (opened.end)
        kernel(mprotect, opened.start, opened.end - opened.start, opened_protection);
    opened.end = 0;
}

static bool write_through_mapping(uintptr_t to, const void *bytes, size_t size, int protection) {
    opened_protection = protection;
    opened.start = align_down(to, PAGE);
    keep_store_order();
    opened.end = align_up(to + size, PAGE);
    bool writable = !kernel(mprotect, opened.start, opened.end - opened.start, protection | PROT_WRITE);
    if (writable)
        __builtin_memcpy((void *)to, bytes, size);
    close_pages();
    return writable;
}

bool writer_write(uintptr_t to, const void *bytes, size_t size, int protection) {
    return !size || write_through_file(to, bytes, size) || write_through_mapping(to, bytes, size, protection);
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
    uintptr_t page = map_pages(0, PAGE, PROT_READ | PROT_EXEC);
    bool available = page && writer_write(page, "\xcc", 1, PROT_READ | PROT_EXEC);
    if (page)
        kernel(munmap, page, PAGE);
    return available;
}

void writer_finish(void) {
    if (memory_file >= 0)
        kernel(close, memory_file);
    memory_file = -1;
}

void writer_recover_from_fork(void) {
    /* If it is open, it leads to the parent. The number may be the program's by now, so it is only forgotten. */
    memory_file = -1;
    close_pages();
}
