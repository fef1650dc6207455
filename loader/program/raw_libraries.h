/* Applies the rule of raw_calls.h to the program's native libraries. */
#ifndef THAW_LOADER_PROGRAM_RAW_LIBRARIES_H
#define THAW_LOADER_PROGRAM_RAW_LIBRARIES_H

#include "loader/program/mapped.h"

/* Call this after scope_build(). */
int raw_library_check(const struct mapped_file *file);
/* Appends a struct scope_entry through which a library that dlopen() loads later is checked, before its constructors
 * run. A refusal then ends the process. */
void raw_libraries_watch(struct buffer *entries);

#endif
