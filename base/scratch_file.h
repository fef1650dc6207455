/* A file that a child process writes by its path, and that its parent then reads. */
#ifndef THAW_BASE_SCRATCH_FILE_H
#define THAW_BASE_SCRATCH_FILE_H

#include "base/buffer.h"

#include <limits.h>

/* Starts as {0}. */
struct scratch_file {
    char path[PATH_MAX];
    int descriptor;
    char *folder;
};

/* Remove it also after a failure. */
int scratch_create(struct scratch_file *file);
/* Appends what the child wrote, if anything. */
int scratch_read(const struct scratch_file *file, struct buffer *out);
void scratch_remove(struct scratch_file *file);

#endif
