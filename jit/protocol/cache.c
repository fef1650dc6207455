#include "jit/protocol/cache.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/platform/x86.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MAGIC "THAWKEP2" /* with the format's version */
#define SUFFIX ".thaw"

enum {
    NAME_SIZE = 2 * sizeof(struct digest) + sizeof SUFFIX,
    ALIGNMENT = 8,
    TRIMS_PER_LIMIT = 64,     /* how many trims to expect while `size_limit` bytes are written */
    FILES_PER_LIMIT = 8192,   /* at most, so that a trim stays quick */
    TOUCH_INTERVAL = 60 * 60, /* in seconds */
};

struct record_header {
    char magic[8];
    uint64_t checksum, producer;
    uint32_t kind, size;
};

struct digest cache_key_base(void) {
    static const char versions[] = "Thaw " THAW_VERSION_STRING ", LLVM " THAW_LLVM_VERSION;
    struct digest key = digest_bytes((struct digest){0}, versions, sizeof versions);
    /* glibc has read these already, and under a hypervisor each cpuid is slow. The first word is the model. */
    key = digest_bytes(key, __x86_get_cpuid_feature_leaf(CPUID_INDEX_1)->cpuid_array, sizeof(unsigned));
    for (unsigned leaf = CPUID_INDEX_1; leaf <= CPUID_INDEX_14_ECX_0; leaf++) {
        const struct cpuid_feature *features = __x86_get_cpuid_feature_leaf(leaf);
        key = digest_bytes(key, features->active_array, sizeof features->active_array);
    }
    return key;
}

/* ---- Files ---- */

static bool is_private(const struct stat *status) {
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static void make_folders(const char *path) {
    char *partial = strdup(path);
    for (char *slash = partial; slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(partial, S_IRWXU);
        *slash = '/';
    }
    free(partial);
    mkdir(path, S_IRWXU);
}

/* Returns -1 if another user could put a file in the folder. */
static int open_folder(const struct cache *cache, bool creates) {
    int folder = open(cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && creates) {
        make_folders(cache->folder);
        folder = open(cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    struct stat status;
    if (folder < 0 || (!fstat(folder, &status) && is_private(&status)))
        return folder;
    close(folder);
    return -1;
}

static char *name_entry(struct digest key, char *name) {
    snprintf(name, NAME_SIZE, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high, key.low);
    return name;
}

/* Removes an entry that is not a private regular file, so that a sound one can take its place. */
static int open_entry(int folder, struct digest key, int flags, struct stat *status) {
    char name[NAME_SIZE];
    int entry = openat(folder, name_entry(key, name), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (entry >= 0 && !fstat(entry, status) && S_ISREG(status->st_mode) && is_private(status))
        return entry;
    if (entry >= 0 || errno == ELOOP || errno == EACCES)
        unlinkat(folder, name, 0);
    if (entry >= 0)
        close(entry);
    return -1;
}

static uint64_t checksum_of(struct digest key, const struct record_header *header, const void *bytes) {
    key = digest_bytes(key, &header->producer, sizeof *header - offsetof(struct record_header, producer));
    return digest_bytes(key, bytes, header->size).low;
}

/* ---- Reading ---- */

/* Moves the sound records to the front, since one that follows a torn write may not be aligned. */
static void find_records(const struct cache *cache, struct digest key, struct buffer *storage, struct buffer *records) {
    uint8_t *to = storage->bytes, *at = to, *end = at + storage->size;
    while ((at = memmem(at, (size_t)(end - at), MAGIC, strlen(MAGIC))) &&
           (size_t)(end - at) >= sizeof(struct record_header)) {
        struct record_header header;
        memcpy(&header, at, sizeof header);
        size_t size = sizeof header + align_up(header.size, ALIGNMENT);
        if (size > (size_t)(end - at) || checksum_of(key, &header, at + sizeof header) != header.checksum) {
            at++;
            continue;
        }
        if (!cache->producer || header.producer == cache->producer) {
            if (to != at)
                memmove(to, at, size);
            buffer_append(records, &(struct cache_record){header.kind, to + sizeof header, header.size},
                          sizeof(struct cache_record));
            to += size;
        }
        at += size;
    }
}

void cache_read(const struct cache *cache, struct digest key, struct buffer *storage, struct buffer *records) {
    struct stat status;
    int folder = open_folder(cache, false), entry = folder < 0 ? -1 : open_entry(folder, key, O_RDONLY, &status);
    if (entry >= 0 && status.st_size && (uint64_t)status.st_size <= cache->size_limit &&
        !file_read_descriptor(cache->folder, entry, storage) && storage->size) {
        find_records(cache, key, storage, records);
        char name[NAME_SIZE];
        if (!records->size)
            unlinkat(folder, name_entry(key, name), 0);
        else if (time(NULL) - status.st_mtime > TOUCH_INTERVAL)
            futimens(entry, NULL);
    }
    if (entry >= 0)
        close(entry);
    if (folder >= 0)
        close(folder);
}

/* ---- Writing ---- */

struct file {
    struct timespec used;
    uint64_t cost;
    char name[NAME_SIZE];
};

static int compare_use(const void *left, const void *right) {
    const struct timespec *a = left, *b = right;
    return a->tv_sec != b->tv_sec ? (a->tv_sec < b->tv_sec) - (a->tv_sec > b->tv_sec)
                                  : (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static uint64_t cost_of(const struct cache *cache, uint64_t size) {
    return size > cache->size_limit / FILES_PER_LIMIT ? size : cache->size_limit / FILES_PER_LIMIT;
}

/* Keeps the entries that were used last, and any file that is no entry. Closes the folder. */
static void trim(const struct cache *cache, int folder) {
    DIR *list = fdopendir(folder);
    if (!list) {
        close(folder);
        return;
    }
    struct buffer files = {0};
    struct stat status;
    for (const struct dirent *item; (item = readdir(list));) {
        size_t digits = strspn(item->d_name, "0123456789abcdef");
        bool is_entry = digits == NAME_SIZE - sizeof SUFFIX && !strcmp(item->d_name + digits, SUFFIX) &&
                        !fstatat(folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW);
        struct file *file = is_entry ? BUFFER_PUSH(&files, struct file) : NULL;
        if (!file)
            continue;
        *file = (struct file){status.st_mtim, .cost = cost_of(cache, (uint64_t)status.st_size)};
        memcpy(file->name, item->d_name, NAME_SIZE);
    }
    if (files.size)
        qsort(files.bytes, BUFFER_COUNT(&files, struct file), sizeof(struct file), compare_use);
    uint64_t total = 0;
    FOR_EACH (const struct file, file, &files)
        if ((total += file->cost) > cache->size_limit)
            unlinkat(folder, file->name, 0);
    buffer_free(&files);
    closedir(list);
}

/* Writing past the process's limit would raise SIGXFSZ. */
static bool has_room(const struct cache *cache, uint64_t size) {
    struct rlimit limit;
    return size <= cache->size_limit / 2 && !getrlimit(RLIMIT_FSIZE, &limit) &&
           (limit.rlim_cur == RLIM_INFINITY || limit.rlim_cur >= cache->size_limit);
}

static struct record_header header_for(const struct cache *cache, struct digest key, struct cache_record record) {
    struct record_header header = {.producer = cache->producer, .kind = record.kind, .size = (uint32_t)record.size};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    header.checksum = checksum_of(key, &header, record.bytes);
    return header;
}

/* Returns whether all of the record was written. */
static bool write_record(int entry, struct record_header header, const uint8_t *bytes) {
    static const uint8_t zeros[ALIGNMENT];
    size_t padded_size = align_up(header.size, ALIGNMENT);
    struct iovec parts[] = {
        {&header, sizeof header}, {(void *)bytes, header.size}, {(void *)zeros, padded_size - header.size}};
    return writev(entry, parts, COUNT_OF(parts)) == (ssize_t)(sizeof header + padded_size);
}

void cache_append(const struct cache *cache, struct digest key, struct cache_record record) {
    int folder = record.size <= UINT32_MAX ? open_folder(cache, true) : -1;
    if (folder < 0)
        return;
    struct record_header header = header_for(cache, key, record);
    struct stat status;
    int entry = open_entry(folder, key, O_WRONLY | O_APPEND | O_CREAT, &status);
    bool is_written = entry >= 0 && has_room(cache, (uint64_t)status.st_size + record.size) &&
                      write_record(entry, header, record.bytes);
    if (entry >= 0)
        close(entry);
    /* No running total is kept. Instead, each write trims the cache with a probability in proportion to its size. */
    if (is_written && header.checksum % (cache->size_limit / TRIMS_PER_LIMIT + 1) <= cost_of(cache, record.size))
        trim(cache, folder);
    else
        close(folder);
}

/* The draft is named like an entry, so that a trim removes one that a crash has left. */
void cache_replace(const struct cache *cache, struct digest key, const struct cache_record *records, size_t count) {
    int folder = has_room(cache, 0) ? open_folder(cache, false) : -1;
    if (folder < 0)
        return;
    struct digest draft_key = digest_bytes(key, "draft", strlen("draft"));
    struct stat status;
    int draft = open_entry(folder, draft_key, O_WRONLY | O_CREAT | O_TRUNC, &status);
    bool is_whole = draft >= 0;
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = write_record(draft, header_for(cache, key, records[i]), records[i].bytes);
    char draft_name[NAME_SIZE], name[NAME_SIZE];
    name_entry(draft_key, draft_name);
    if (!is_whole || renameat(folder, draft_name, folder, name_entry(key, name)))
        unlinkat(folder, draft_name, 0);
    if (draft >= 0)
        close(draft);
    close(folder);
}

void cache_remove(const struct cache *cache, struct digest key) {
    char name[NAME_SIZE];
    int folder = open_folder(cache, false);
    if (folder < 0)
        return;
    unlinkat(folder, name_entry(key, name), 0);
    close(folder);
}

/* Whether the process that had the claim before has replaced the entry. */
static bool is_stale(int entry) {
    struct stat status;
    return !fstat(entry, &status) && !status.st_nlink;
}

int cache_claim(const struct cache *cache, struct digest key) {
    struct stat status;
    int folder = open_folder(cache, true), entry = -1;
    while (folder >= 0 && (entry = open_entry(folder, key, O_RDWR | O_CREAT, &status)) >= 0) {
        while (flock(entry, LOCK_EX) && errno == EINTR) {
        }
        if (!is_stale(entry))
            break;
        close(entry);
    }
    if (folder >= 0)
        close(folder);
    return entry;
}
