/* Applies the rule of raw_calls.h to the program's native libraries. */
#ifndef THAW_LOADER_PROGRAM_RAW_LIBRARIES_H
#define THAW_LOADER_PROGRAM_RAW_LIBRARIES_H

#include "loader/program/mapped.h"

/* Call this after scope_build(). */
int raw_library_check(const struct mapped_file *file);
/* Stands in for gprof's __gmon_start__(), which a library calls before its constructors. That is how one that dlopen()
 * loads later is checked, and a refusal then ends the process. */
void raw_library_check_caller(void);

#endif
