#include "jit/protocol/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* In seconds: the largest step in which a file system keeps times, and how far ahead a file server's clock may be. */
enum { COARSEST_TIME = 2, LARGEST_SKEW = 10 * 60 };

/* A second write within one step of the clock leaves the times as they are, so a recent stamp proves nothing. */
static uint64_t stamp_of(const struct stat *status) {
    time_t age = time(NULL) - status->st_ctime;
    if (age <= COARSEST_TIME && age >= -LARGEST_SKEW)
        return 0;
    const uint64_t numbers[] = {status->st_dev,
                                status->st_ino,
                                (uint64_t)status->st_size,
                                (uint64_t)status->st_mtim.tv_sec,
                                (uint64_t)status->st_mtim.tv_nsec,
                                (uint64_t)status->st_ctim.tv_sec,
                                (uint64_t)status->st_ctim.tv_nsec};
    return hash_bytes(0, numbers, sizeof numbers) | 1;
}

/* Returns the file's size, or a negated errno value. */
static int64_t digest_file(const char *path, struct digest *digest) {
    int file = openat(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return -errno;
    char chunk[16 << 10];
    int64_t size = 0;
    for (ssize_t count; size >= 0 && (count = read(file, chunk, sizeof chunk));) {
        size = count < 0 ? -errno : size + count;
        *digest = digest_bytes(*digest, chunk, count < 0 ? 0 : (size_t)count);
    }
    close(file);
    return size;
}

/* Reads no file whose stamp is that of `earlier`, which may be NULL. */
static struct observation observe_path(enum observation_kind kind, const char *path,
                                       const struct observation *earlier) {
    static const struct observation chance = {.kind = OBSERVED_CHANCE};
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, 0))
        return (struct observation){kind, .found = -errno};
    struct observation seen = {kind, (int32_t)(status.st_mode & S_IFMT), .stamp = stamp_of(&status)};
    if (kind == OBSERVED_STAMP) {
        seen.contents.low = seen.stamp;
        return seen.stamp ? seen : chance;
    }
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? seen : chance;
    if (earlier && earlier->stamp && earlier->stamp == seen.stamp)
        return *earlier;
    int64_t size = digest_file(path, &seen.contents);
    if (size < 0)
        seen.found = (int32_t)size;
    /* The files of /proc and /sys have false sizes, and change with no new stamp. */
    if (size != status.st_size)
        seen.stamp = 0;
    return seen;
}

static struct observation observe_again(enum observation_kind kind, const char *name,
                                        const struct observation *earlier) {
    if (kind == OBSERVED_PATH || kind == OBSERVED_STAMP)
        return observe_path(kind, name, earlier);
    if (kind != OBSERVED_VARIABLE)
        return (struct observation){.kind = OBSERVED_CHANCE};
    const char *value = secure_getenv(name);
    return (struct observation){kind, !!value,
                                .contents = digest_bytes((struct digest){0}, value, value ? strlen(value) : 0)};
}

struct observation observe(enum observation_kind kind, const char *name) {
    return observe_again(kind, name, NULL);
}

bool manifest_holds(struct reader manifest) {
    do {
        struct observation earlier;
        const uint8_t *bytes = read_bytes(&manifest, sizeof earlier);
        const char *name = read_string(&manifest);
        if (manifest.failed)
            return false;
        memcpy(&earlier, bytes, sizeof earlier);
        struct observation now = observe_again(earlier.kind, name, &earlier);
        if (now.kind == OBSERVED_CHANCE || now.found != earlier.found || !same_digest(now.contents, earlier.contents))
            return false;
    } while (reader_left(&manifest));
    return true;
}
