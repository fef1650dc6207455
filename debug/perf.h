/*
 * perf's jitdump: a record, with the time, of each function that comes into a zone. `perf inject --jit` makes a mapping
 * of each, so a sample goes to whatever was at its address at its time. Linux describes the format in
 * tools/perf/Documentation/jitdump-specification.txt. Freestanding; needs the pager's lock.
 */
#ifndef THAW_DEBUG_PERF_H
#define THAW_DEBUG_PERF_H

#include "debug/inferior.h"

/* `folder` is absolute, and shorter than PATH_MAX; an empty one ends the recording. Returns 0 or minus an errno. */
int perf_set_folder(const char *folder);

/* Does nothing unless there is a folder. */
void perf_add(const struct method *method);

#endif
