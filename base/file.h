/* Whole files in and out. An output appears complete or not at all, and never damages the file that it replaces. */
#ifndef THAW_BASE_FILE_H
#define THAW_BASE_FILE_H

#include "base/buffer.h"

#include <sys/types.h>

/* The most that Thaw reads. */
#define FILE_SIZE_LIMIT (UINT64_C(4) << 30)

/* Appends the file to `out`. Pipes work too. */
int file_read(const char *path, struct buffer *out);

/* The same from a descriptor's position on. `path` is for messages. */
int file_read_descriptor(const char *path, int descriptor, struct buffer *out);

struct output {
    int descriptor; /* of the temporary file, open for reading and writing */
    const char *path;
    char *resolved, *temporary;
};

/* `mode` is before the umask. `path` must outlive the output, which ends in output_commit() or output_abandon(). */
int output_open(const char *path, mode_t mode, struct output *out);
int output_write(struct output *output, const void *bytes, size_t size);
int output_commit(struct output *output);
void output_abandon(struct output *output);

/* Reports `error`, an errno value, for the output's path. */
int output_failure(const struct output *output, int error);

int file_write(const char *path, mode_t mode, const void *bytes, size_t size);

/* Adds to a file that exists, in place. For a temporary file that nobody reads meanwhile. */
int file_append(const char *path, const void *bytes, size_t size);

#endif
