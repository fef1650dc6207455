/* Each function calls its own namesake, since a preloaded library may define only that. */
#include "loader/program/own_file.h"

#include "base/strings.h"
#include "loader/program/scope.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *program_path; /* "" if it has no file */

void own_file_set(const char *name) {
    const char *path = realpath(name, NULL);
    program_path = path ? path : "";
}

/* ---- Recognising the link ---- */

/* The folder of a process or thread leads to the list of its threads, which has this one only if it is ours. */
static bool lists_this_process(int folder, const char *path, const char *list) {
    char pid[16] = "", task[strlen(path) + sizeof "../../task/" + sizeof pid];
    if (syscall(SYS_readlink, "/proc/self", pid, sizeof pid - 1) < 0)
        return false;
    stpcpy(stpcpy(mempcpy(task, path, strlen(path) - strlen("exe")), list), pid);
    long descriptor = syscall(SYS_openat, folder, task, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct statfs system;
    bool is_listed = !syscall(SYS_fstatfs, descriptor, &system) && system.f_type == PROC_SUPER_MAGIC;
    syscall(SYS_close, descriptor);
    return is_listed;
}

/* Keeps errno. */
static bool names_link(int folder, const char *path) {
    if (!program_path || !path || !same_text(basename(path), "exe"))
        return false;
    int error = errno;
    bool is_link = same_text(path, "/proc/self/exe") || lists_this_process(folder, path, "task/") ||
                   lists_this_process(folder, path, "../../task/");
    errno = error;
    return is_link;
}

/* ---- Functions that follow the link ---- */

/* On x86-64 all of these take their arguments and return their result in the same registers. */
typedef long any_function(long, long, long, long, long, long, long);
enum { ARGUMENT_LIMIT = 7 };

/* Programs give bad pointers to the first two kinds, to learn whether memory is mapped. So those are tried before their
 * path is read, and called again if it names the link. */
enum effect { ASKS = 1, OPENS, ACTS, READS_LINK };

/* Arguments count from 0. A folder comes just before its path. */
struct form {
    uint8_t effect, path;
    bool has_folder;
    uint8_t flags; /* the argument that may have one of `unless` */
    int unless;    /* flags with which the function does not follow the link */
};

#define PLAIN(effect) {effect, 0, false, 0, 0}
#define AT(effect) {effect, 1, true, 0, 0}
#define AT_WITH_FLAGS(effect, flags) {effect, 1, true, flags, AT_SYMLINK_NOFOLLOW}
/* The kernel refuses to open a running executable for writing. */
#define OPEN {OPENS, 0, false, 1, O_ACCMODE | O_TRUNC | O_NOFOLLOW}
#define OPEN_AT {OPENS, 1, true, 2, O_ACCMODE | O_TRUNC | O_NOFOLLOW}

/* clang-format off */
#define SYSTEM_CALLS_WITH_FUNCTIONS(X)                                                                                 \
    X(stat, PLAIN(ASKS)) X(statx, AT_WITH_FLAGS(ASKS, 2)) X(access, PLAIN(ASKS)) X(statfs, PLAIN(ASKS))                \
    X(getxattr, PLAIN(ASKS)) X(listxattr, PLAIN(ASKS)) X(open, OPEN) X(openat, OPEN_AT)                                \
    X(readlink, PLAIN(READS_LINK)) X(readlinkat, AT(READS_LINK))                                                       \
    X(chmod, PLAIN(ACTS)) X(fchmodat, AT(ACTS)) X(chown, PLAIN(ACTS)) X(fchownat, AT_WITH_FLAGS(ACTS, 4))              \
    X(utime, PLAIN(ACTS)) X(utimes, PLAIN(ACTS)) X(utimensat, AT_WITH_FLAGS(ACTS, 3))                                  \
    X(setxattr, PLAIN(ACTS)) X(removexattr, PLAIN(ACTS)) X(inotify_add_watch, {ACTS, 1, false, 2, IN_DONT_FOLLOW})

#define OTHER_SYSTEM_CALLS(X)                                                                                          \
    X(newfstatat, AT_WITH_FLAGS(ASKS, 3)) X(faccessat, AT(ASKS)) X(faccessat2, AT_WITH_FLAGS(ASKS, 3))

#define OTHER_FUNCTIONS(X)                                                                                             \
    X(stat64, PLAIN(ASKS)) X(fstatat, AT_WITH_FLAGS(ASKS, 3)) X(fstatat64, AT_WITH_FLAGS(ASKS, 3))                     \
    X(faccessat, AT_WITH_FLAGS(ASKS, 3)) X(eaccess, PLAIN(ASKS)) X(euidaccess, PLAIN(ASKS))                            \
    X(statfs64, PLAIN(ASKS)) X(statvfs, PLAIN(ASKS)) X(statvfs64, PLAIN(ASKS))                                         \
    X(open64, OPEN) X(__open_2, OPEN) X(__open64_2, OPEN)                                                              \
    X(openat64, OPEN_AT) X(__openat_2, OPEN_AT) X(__openat64_2, OPEN_AT)                                               \
    X(__readlink_chk, PLAIN(READS_LINK)) X(__readlinkat_chk, AT(READS_LINK))

/* What code calls that was built for a glibc before 2.33. Later ones have these only by version. */
#define OLD_FUNCTIONS(X)                                                                                               \
    X(__xstat, {ASKS, 1, false, 0, 0}) X(__fxstatat, {ASKS, 2, true, 4, AT_SYMLINK_NOFOLLOW})                          \
    X(__xstat64, {ASKS, 1, false, 0, 0}) X(__fxstatat64, {ASKS, 2, true, 4, AT_SYMLINK_NOFOLLOW})
/* clang-format on */

static long invoke(any_function *function, const long *with) {
    return function(with[0], with[1], with[2], with[3], with[4], with[5], with[6]);
}

/* `path` points into `all`, and the buffer and its size follow it. */
static long read_link(any_function *function, const long *all, long *path) {
    /* This lets the function find fault with the other arguments, and leaves nothing in the buffer. */
    int error = errno;
    *path = (long)"/";
    invoke(function, all);
    if ((int)path[2] <= 0)
        return -1;
    errno = *program_path ? error : ENOENT;
    size_t length = strnlen(program_path, (size_t)path[2]);
    memcpy((char *)path[1], program_path, length);
    return length ? (long)length : -1;
}

/* `all` are the function's arguments, and `form` describes them from `first` on. */
static long call(any_function *function, long *all, size_t first, struct form form) {
    long *path = &all[first + form.path], result = 0;
    int folder = form.has_folder ? (int)path[-1] : AT_FDCWD, error = errno;
    bool is_tried = form.effect == ASKS || form.effect == OPENS;
    if (all[first + form.flags] & form.unless)
        return invoke(function, all);
    if (is_tried && (int)(result = invoke(function, all)) < 0 && errno != EACCES && errno != EROFS && errno != ENODATA)
        return result;
    if (!names_link(folder, (const char *)*path))
        return is_tried ? result : invoke(function, all);
    if (form.effect == READS_LINK)
        return read_link(function, all, path);
    if (form.effect == OPENS && (int)result >= 0)
        close((int)result);
    errno = error;
    *path = (long)program_path;
    return invoke(function, all);
}

#define IMPORT(name, ...) extern any_function real_##name __asm__(#name);
SYSTEM_CALLS_WITH_FUNCTIONS(IMPORT)
OTHER_FUNCTIONS(IMPORT)
IMPORT(syscall, )

/* GNU ld cannot link to these by version if a library has them without one, as AddressSanitizer's does. */
static any_function *real___xstat, *real___xstat64, *real___fxstatat, *real___fxstatat64;

static void import_old_functions(void) {
    real___xstat = (any_function *)dlvsym(RTLD_DEFAULT, "__xstat", "GLIBC_2.2.5");
    real___xstat64 = (any_function *)dlvsym(RTLD_DEFAULT, "__xstat64", "GLIBC_2.2.5");
    real___fxstatat = (any_function *)dlvsym(RTLD_DEFAULT, "__fxstatat", "GLIBC_2.4");
    real___fxstatat64 = (any_function *)dlvsym(RTLD_DEFAULT, "__fxstatat64", "GLIBC_2.4");
}

#define DEFINE(name, ...)                                                                                              \
    static long own_##name(long a, long b, long c, long d, long e) {                                                   \
        return call(real_##name, (long[ARGUMENT_LIMIT]){a, b, c, d, e}, 0, (struct form)__VA_ARGS__);                  \
    }
SYSTEM_CALLS_WITH_FUNCTIONS(DEFINE)
OTHER_FUNCTIONS(DEFINE)
OLD_FUNCTIONS(DEFINE)

#define FORM(name, ...) [SYS_##name] = __VA_ARGS__,
static const struct form forms[] = {SYSTEM_CALLS_WITH_FUNCTIONS(FORM) OTHER_SYSTEM_CALLS(FORM)};

static long own_syscall(long number, long a, long b, long c, long d, long e, long f) {
    long all[ARGUMENT_LIMIT] = {number, a, b, c, d, e, f};
    bool takes_path = (size_t)number < COUNT_OF(forms) && forms[number].effect;
    return takes_path ? call(real_syscall, all, 1, forms[number]) : invoke(real_syscall, all);
}

/* ---- Functions whose path the C library reads too ---- */

static const char *followed(const char *path) {
    return names_link(AT_FDCWD, path) ? program_path : path;
}

static const char *path_of_stream(const char *path, const char *mode) {
    return *mode == 'r' && !strchr(mode, '+') ? followed(path) : path;
}

static FILE *own_fopen(const char *path, const char *mode) {
    return fopen(path_of_stream(path, mode), mode);
}

static FILE *own_fopen64(const char *path, const char *mode) {
    return fopen64(path_of_stream(path, mode), mode);
}

static FILE *own_freopen(const char *path, const char *mode, FILE *stream) {
    return freopen(path_of_stream(path, mode), mode, stream);
}

static FILE *own_freopen64(const char *path, const char *mode, FILE *stream) {
    return freopen64(path_of_stream(path, mode), mode, stream);
}

/* The result must come from the program's allocator, so this is not the import that heaps.c takes over. */
static char *(*volatile c_library_realpath)(const char *, char *);

static char *own_realpath(const char *path, char *out) {
    return c_library_realpath(followed(path), out);
}

static char *own_canonicalize_file_name(const char *path) {
    return own_realpath(path, NULL);
}

void __chk_fail(void);

static char *own___realpath_chk(const char *path, char *out, size_t room) {
    if (room < PATH_MAX)
        __chk_fail();
    return own_realpath(path, out);
}

#define ROW(name, ...) {#name, (uintptr_t)own_##name, 0, STT_FUNC},
static const struct scope_entry functions[] = {
    /* clang-format off */
    SYSTEM_CALLS_WITH_FUNCTIONS(ROW) OTHER_FUNCTIONS(ROW) OLD_FUNCTIONS(ROW) ROW(syscall, ) ROW(fopen, )
    ROW(fopen64, ) ROW(freopen, ) ROW(freopen64, ) ROW(realpath, ) ROW(canonicalize_file_name, ) ROW(__realpath_chk, )
    /* clang-format on */
};

void own_file_list_functions(struct buffer *entries) {
    /* Only the first time, since later these names lead here. */
    if (!c_library_realpath)
        import_old_functions();
    c_library_realpath = realpath;
    buffer_append(entries, functions, sizeof functions);
}

bool is_own_file_function(uintptr_t address) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (address == functions[i].address)
            return true;
    return false;
}

bool is_own_realpath(uintptr_t address) {
    return address == (uintptr_t)own_realpath;
}
