#include "base/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *remedy(int error) {
    switch (error) {
    case ENOSPC:
    case EDQUOT:
        return "free some space, or write to another disk";
    case EFBIG:
        return "raise the limit on file size";
    case EACCES:
    case EPERM:
    case EROFS:
        return "check its permissions and its folder's";
    case EISDIR:
        return "name a file";
    case EMFILE:
    case ENFILE:
        return "close some files, or raise the limit";
    default:
        return "check the path";
    }
}

static int input_failure(const char *path, int error) {
    return fail(THAW_EIO, "%s: cannot read it: %s; %s", path, strerror(error), remedy(error));
}

int output_failure(const struct output *output, int error) {
    return fail(THAW_EIO, "%s: cannot write it: %s; %s", output->path, strerror(error), remedy(error));
}

int file_read_descriptor(const char *path, int descriptor, struct buffer *out) {
    struct stat status;
    if (fstat(descriptor, &status))
        return input_failure(path, errno);
    /* One byte more than the size, so that the read which finds the end needs no larger buffer. */
    size_t start = out->size, expected = (size_t)status.st_size + 1;
    for (;;) {
        size_t used = out->size, step = used - start < expected ? expected - (used - start) : 1 << 16;
        if (used - start + step > FILE_SIZE_LIMIT)
            return fail(THAW_ELIMIT, "%s: larger than %zu GiB, the most that Thaw reads; split it", path,
                        FILE_SIZE_LIMIT >> 30);
        uint8_t *room = buffer_make_room(out, step);
        if (!room)
            return fail(THAW_ENOMEM, "%s: out of memory while reading it", path);
        ssize_t count = read(descriptor, room, step);
        out->size = used + (count > 0 ? (size_t)count : 0);
        out->bytes[out->size] = 0;
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR)
            return input_failure(path, errno);
    }
}

int file_read(const char *path, struct buffer *out) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return input_failure(path, errno);
    int status = file_read_descriptor(path, descriptor, out);
    close(descriptor);
    return status;
}

static int open_temporary(struct output *output, mode_t mode) {
    static atomic_uint serial;
    /* Renaming onto a symbolic link would replace the link. */
    output->resolved = realpath(output->path, NULL);
    const char *path = output->resolved ? output->resolved : output->path, *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash + 1 - path) : 0;
    for (;;) {
        char *name;
        if (asprintf(&name, "%.*s.thaw-%d-%u.tmp", folder, path, getpid(), serial++) < 0)
            return -1;
        int descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode), error = errno;
        if (descriptor >= 0) {
            output->temporary = name;
            return descriptor;
        }
        free(name);
        errno = error;
        if (error != EEXIST)
            return -1;
    }
}

int output_open(const char *path, mode_t mode, struct output *out) {
    struct output output = {.path = path};
    struct stat status;
    /* A device or a pipe must not be renamed over: the bytes wait in memory instead. */
    bool special = !stat(path, &status) && !S_ISREG(status.st_mode);
    output.descriptor = special ? memfd_create("thaw-output", MFD_CLOEXEC) : open_temporary(&output, mode);
    if (output.descriptor < 0) {
        int failure = output_failure(&output, errno);
        output_abandon(&output);
        return failure;
    }
    *out = output;
    return 0;
}

/* Returns an errno value. */
static int write_all(int descriptor, const uint8_t *bytes, size_t size) {
    while (size) {
        ssize_t count = write(descriptor, bytes, size);
        if (count < 0 && errno != EINTR)
            return errno;
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        }
    }
    return 0;
}

int output_write(struct output *output, const void *bytes, size_t size) {
    int error = write_all(output->descriptor, bytes, size);
    return error ? output_failure(output, error) : 0;
}

static int copy_to_special(const struct output *output) {
    int to = open(output->path, O_WRONLY | O_CLOEXEC), error = to < 0 ? errno : 0;
    uint8_t bytes[4096];
    ssize_t count;
    for (off_t at = 0; !error && (count = pread(output->descriptor, bytes, sizeof bytes, at)); at += count)
        error = count < 0 ? errno : write_all(to, bytes, (size_t)count);
    if (to >= 0)
        close(to);
    return error;
}

static int rename_into_place(struct output *output) {
    int closed = close(output->descriptor);
    output->descriptor = -1;
    if (closed || rename(output->temporary, output->resolved ? output->resolved : output->path))
        return errno;
    free(output->temporary);
    output->temporary = NULL;
    return 0;
}

int output_commit(struct output *output) {
    int error = output->temporary ? rename_into_place(output) : copy_to_special(output);
    int status = error ? output_failure(output, error) : 0;
    output_abandon(output);
    return status;
}

void output_abandon(struct output *output) {
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->resolved);
    *output = (struct output){.descriptor = -1, .path = output->path};
}

int file_write(const char *path, mode_t mode, const void *bytes, size_t size) {
    struct output output;
    int status = output_open(path, mode, &output);
    if (status)
        return status;
    status = output_write(&output, bytes, size);
    if (!status)
        return output_commit(&output);
    output_abandon(&output);
    return status;
}

int file_append(const char *path, const void *bytes, size_t size) {
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    int error = descriptor < 0 ? errno : write_all(descriptor, bytes, size);
    if (descriptor >= 0 && close(descriptor) && !error)
        error = errno;
    return error ? output_failure(&(struct output){.path = path}, error) : 0;
}
