/* The text of backtrace_symbols() and backtrace_symbols_fd(), as glibc has it, for frames that glibc cannot name. */
#ifndef THAW_BASE_FRAME_TEXT_H
#define THAW_BASE_FRAME_TEXT_H

#include <stdint.h>

/* `file` and `symbol` may be NULL. */
struct frame_name {
    const char *file, *symbol;
    uintptr_t address;
    uintptr_t base; /* the symbol's address, or else the file's bias */
};

typedef struct frame_name frame_namer(const void *address);

/* One block from the program's allocator, or NULL. */
char **frames_to_strings(void *const *addresses, int count, frame_namer *name);

/* As safe in a signal handler as `name` is. */
void frames_write(void *const *addresses, int count, frame_namer *name, int descriptor);

#endif
