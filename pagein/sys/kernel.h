/* System calls without libc: page-in may not touch errno, nor call a wrapper that the program could have replaced. */
#ifndef THAW_PAGEIN_SYS_KERNEL_H
#define THAW_PAGEIN_SYS_KERNEL_H

#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { PAGE = 4096, MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND, SECOND = 1000 * MILLISECOND };

/* Addresses from `start` up to, but not including, `end`. */
struct span {
    uintptr_t start, end;
};

static inline bool span_holds(struct span span, uintptr_t address) {
    return address - span.start < span.end - span.start;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* Returns the result, or minus an errno value. */
static inline long kernel_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define KERNEL_ARGUMENTS(a, b, c, d, e, f, ...) (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define kernel(name, ...) kernel_call(SYS_##name, KERNEL_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

/* Private zero pages, at `fixed` unless that is 0. Returns 0 on failure. */
static inline uintptr_t map_pages(uintptr_t fixed, size_t size, int protection) {
    long address = kernel(mmap, fixed, size, protection,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED : 0), -1);
    return address < 0 ? 0 : (uintptr_t)address;
}

/* Gives the kernel the pages that lie wholly in the span. Fails where the program has locked its memory. */
static inline bool drop_pages(struct span span) {
    uintptr_t start = align_up(span.start, PAGE), end = align_down(span.end, PAGE);
    return start >= end || kernel(madvise, start, end - start, MADV_DONTNEED) == 0;
}

static inline int open_file(const char *path, int flags) {
    return (int)kernel(openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

/* In nanoseconds; negative on failure. */
static inline int64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    return kernel(clock_gettime, clock, &now) ? -1 : now.tv_sec * SECOND + now.tv_nsec;
}

/* A fork child sees a prefix of another thread's stores, so where their order matters the compiler must keep it. */
static inline void keep_store_order(void) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

#endif
