/*
 * libthaw-observer.so, which the helper preloads into clang. It stands in for the functions through which clang learns
 * of the world, and logs an observation before each: see jit/protocol/manifest.h. tests/jit/test_scripts.py compares
 * the log with clang's system calls.
 */
#undef _FORTIFY_SOURCE /* whose inline functions have these names */

#include "base/strings.h"
#include "jit/protocol/manifest.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define STAND_IN __attribute__((visibility("default")))
/* On x86-64 the large-file functions are the plain ones. */
#define ALSO(name, function) __asm__(".globl " #name "\n.set " #name ", " #function)
#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* An incomplete log would pass for a whole one, so clang fails if it cannot be written. */
static void note(enum observation_kind kind, const char *name) {
    const char *log = secure_getenv(OBSERVER_VARIABLE);
    struct observation seen = observe(kind, name);
    struct iovec parts[] = {{&seen, sizeof seen}, {(void *)name, strlen(name) + 1}};
    if (!log || writev((int)strtol(log, NULL, 10), parts, COUNT_OF(parts)) != (ssize_t)(sizeof seen + parts[1].iov_len))
        abort();
}

/* These paths mean another thing in every process: clang itself, its input, which is in the key, and this library. */
static bool is_own(const char *path) {
    return is_one_of(path, "/proc/self/exe /proc/self/fd /proc/self/fd/*");
}

static void note_path(const char *path, bool writes) {
    if (!is_own(path))
        note(writes ? OBSERVED_CHANCE : OBSERVED_PATH, path);
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    if (strchr(library->dlpi_name, '/') && !is_own(library->dlpi_name))
        note(OBSERVED_STAMP, library->dlpi_name);
    return 0;
}

/* At the end too, for plug-ins. */
__attribute__((constructor, destructor)) static void note_program(void) {
    note(OBSERVED_STAMP, (const char *)getauxval(AT_EXECFN));
    note(OBSERVED_VARIABLE, "LD_LIBRARY_PATH");
    dl_iterate_phdr(note_library, NULL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

STAND_IN int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    note_path(path, (flags & O_ACCMODE) != O_RDONLY);
    return openat(AT_FDCWD, path, flags, mode);
}
ALSO(open64, open);

STAND_IN FILE *fopen(const char *path, const char *mode) {
    note_path(path, strpbrk(mode, "wa+"));
    return REAL(fopen)(path, mode);
}
ALSO(fopen64, fopen);

STAND_IN DIR *opendir(const char *path) {
    note(OBSERVED_STAMP, path);
    return REAL(opendir)(path);
}

STAND_IN int access(const char *path, int mode) {
    note_path(path, false);
    return faccessat(AT_FDCWD, path, mode, 0);
}

STAND_IN int stat(const char *path, struct stat *status) {
    note_path(path, false);
    return fstatat(AT_FDCWD, path, status, 0);
}
ALSO(stat64, stat);

STAND_IN int lstat(const char *path, struct stat *status) {
    note_path(path, false);
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
ALSO(lstat64, lstat);

/* A clang that was built for a glibc before 2.33 calls these. */
STAND_IN int __xstat(int version, const char *path, struct stat *status) {
    (void)version;
    return stat(path, status);
}
ALSO(__xstat64, __xstat);

STAND_IN int __lxstat(int version, const char *path, struct stat *status) {
    (void)version;
    return lstat(path, status);
}
ALSO(__lxstat64, __lxstat);

STAND_IN int chdir(const char *path) {
    note(OBSERVED_CHANCE, path);
    return REAL(chdir)(path);
}

/* The working folder shows only in debug information, and is then part of the key. */
STAND_IN char *getenv(const char *name) {
    if (!same_text(name, "PWD"))
        note(OBSERVED_VARIABLE, name);
    return secure_getenv(name);
}

/* clang calls these for __DATE__, __TIME__ and __TIMESTAMP__ alone. */
STAND_IN struct tm *localtime(const time_t *time) {
    note(OBSERVED_CHANCE, "");
    return REAL(localtime)(time);
}

STAND_IN struct tm *localtime_r(const time_t *time, struct tm *out) {
    note(OBSERVED_CHANCE, "");
    return REAL(localtime_r)(time, out);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
