#include "base/scratch_file.h"

#include "base/file.h"
#include "base/temporary_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* A file in memory needs no writable folder and is never left behind, but only /proc gives it a path. */
int scratch_create(struct scratch_file *file) {
    int low = memfd_create("thaw-scratch", MFD_CLOEXEC);
    file->descriptor = fcntl(low, F_DUPFD, STDERR_FILENO + 1);
    close(low);
    snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
    if (!access(file->path, W_OK))
        return 0;
    int status = folder_create("thaw-scratch", &file->folder);
    if (!status)
        snprintf(file->path, sizeof file->path, "%s/file", file->folder);
    return status;
}

int scratch_read(const struct scratch_file *file, struct buffer *out) {
    return access(file->path, F_OK) ? 0 : file_read(file->path, out);
}

void scratch_remove(struct scratch_file *file) {
    if (file->descriptor > 0)
        close(file->descriptor);
    folder_remove(file->folder);
}
