/*
 * Versions of the C library's functions for which /proc/self/exe leads to the program's first file, and not to `thaw`.
 * The kernel cannot be told: PR_SET_MM needs a capability, a file that can be executed, and the old one unmapped.
 */
#ifndef THAW_LOADER_PROGRAM_OWN_FILE_H
#define THAW_LOADER_PROGRAM_OWN_FILE_H

#include "base/buffer.h"

/* Appends a struct scope_entry for each. */
void own_file_list_functions(struct buffer *entries);
bool is_own_file_function(uintptr_t address);
/* Of those, only realpath() has an older version that behaves differently. */
bool is_own_realpath(uintptr_t address);
/* Whether the program's scope binds the name to one of those, other than syscall() and prctl(). */
bool takes_path(const char *name);

#endif
