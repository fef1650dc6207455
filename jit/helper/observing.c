#include "jit/helper/observing.h"

#include "base/command.h"
#include "base/file.h"
#include "base/name_map.h"
#include "jit/protocol/manifest.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static void stop(const struct observing *observing) {
    unsetenv("LD_PRELOAD");
    unsetenv(OBSERVER_VARIABLE);
    if (observing->library >= 0)
        close(observing->library);
    if (observing->log >= 0)
        close(observing->log);
}

/* The library is named by a descriptor, since LD_PRELOAD cannot hold a path with a space or a colon. A limit on the
 * size of files would hold for the log too. */
bool observing_begin(struct observing *observing) {
    char *path = installed_path(THAW_OBSERVER_PATH), library[32], log[16];
    *observing = (struct observing){path ? open(path, O_RDONLY) : -1, memfd_create("thaw-observations", 0)};
    free(path);
    snprintf(library, sizeof library, "/proc/self/fd/%d", observing->library);
    snprintf(log, sizeof log, "%d", observing->log);
    struct rlimit size;
    bool has_begun = !getrlimit(RLIMIT_FSIZE, &size) && size.rlim_cur == RLIM_INFINITY && !access(library, R_OK) &&
                     !fcntl(observing->log, F_SETFL, O_APPEND) && !setenv("LD_PRELOAD", library, true) &&
                     !setenv(OBSERVER_VARIABLE, log, true);
    if (!has_begun)
        stop(observing);
    return has_begun;
}

static void drop_repeats(const struct buffer *log, struct buffer *manifest) {
    struct name_map seen = {0};
    for (struct reader reader = reader_over(log->bytes, log->size); reader_left(&reader);) {
        const char *start = (const char *)reader.at;
        read_bytes(&reader, sizeof(struct observation));
        read_string(&reader);
        size_t size = (size_t)((const char *)reader.at - start);
        if (name_map_add(&seen, start, size, (uint32_t)manifest->size) == manifest->size || seen.failed)
            buffer_append(manifest, start, size);
    }
    name_map_free(&seen);
}

/* The manifest is checked at once, since a file may have changed between the observer's look and clang's. */
void observing_end(const struct observing *observing, struct buffer *manifest) {
    struct buffer log = {0};
    if (!lseek(observing->log, 0, SEEK_SET) && !file_read_descriptor("clang's observations", observing->log, &log))
        drop_repeats(&log, manifest);
    stop(observing);
    if (manifest->failed || !manifest_holds(reader_over(manifest->bytes, manifest->size)))
        buffer_free(manifest);
    buffer_free(&log);
}
