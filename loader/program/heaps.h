/*
 * Keeps Thaw off the heap of a program that has a malloc() of its own. Thaw may run inside that allocator, or on a
 * thread that it does not expect, and has blocks from before the program was there. So Thaw stays with the C library's
 * allocator, and what the C library allocates on Thaw's behalf must come from that too.
 */
#ifndef THAW_LOADER_PROGRAM_HEAPS_H
#define THAW_LOADER_PROGRAM_HEAPS_H

#include <stdbool.h>

/* Between scope_build() and scope_install(). False if the program has no allocator: the rest is then not needed. */
bool heaps_separate(void);

/* What Thaw's libraries, and the C library, are to call in place of the function of that name; or NULL. */
void *heaps_function_for_thaw(const char *name);
void *heaps_function_for_libc(const char *name);

#endif
