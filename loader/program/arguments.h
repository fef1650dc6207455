/* Tells the C library of the program's arguments. It keeps those that the process started with, which are thaw's. */
#ifndef THAW_LOADER_PROGRAM_ARGUMENTS_H
#define THAW_LOADER_PROGRAM_ARGUMENTS_H

#include "base/buffer.h"
#include "format/program.h"

/* `files` is from mapped_list(). */
void arguments_announce(const struct program_start *start, const struct buffer *files);

#endif
