/* Each function calls its own namesake, since a preloaded library may define only that. */
#include "loader/program/own_file.h"

#include "loader/program/own_link.h"
#include "loader/program/scope.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older kernels' headers lack these. */
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
#ifndef SYS_setxattrat
#define SYS_setxattrat 463
#define SYS_getxattrat 464
#define SYS_listxattrat 465
#define SYS_removexattrat 466
#endif

/* ---- Functions that follow the link ---- */

/* On x86-64 all of these take their arguments and return their result in the same registers. */
typedef long any_function(long, long, long, long, long, long, long);
enum { ARGUMENT_LIMIT = 7 };

enum effect {
    /* These change nothing. So they are tried first, and called again if the path leads to the link. */
    ASKS = 1,
    STATS, /* fills a struct stat */
    STATX, /* fills a struct statx */
    OPENS,
    OPENAT2, /* has its flags in a struct open_how */
    /* These are called once, with the path that they are to have. */
    ACTS,
    EXECUTES,
    EXECUTES_BY_NAME, /* searches PATH */
    READS_LINK,
};

/* Arguments count from 0. A folder comes just before its path. */
struct form {
    uint8_t effect, path;
    bool has_folder;
    uint8_t flags;       /* the argument that has these */
    int unless, only_if; /* flags with which the function does not follow the link, and without which */
};

#define PLAIN(effect) {effect, 0, false, 0, 0, 0}
#define SECOND(effect) {effect, 1, false, 0, 0, 0}
#define AT(effect) {effect, 1, true, 0, 0, 0}
#define AT_WITH_FLAGS(effect, flags) {effect, 1, true, flags, AT_SYMLINK_NOFOLLOW, 0}
#define AT_IF_ASKED(effect) {effect, 1, true, 4, 0, AT_SYMLINK_FOLLOW}
/* The kernel refuses to open a running executable for writing. */
#define WRITES_OR_NOFOLLOW (O_ACCMODE | O_TRUNC | O_NOFOLLOW)
#define OPEN {OPENS, 0, false, 1, WRITES_OR_NOFOLLOW, 0}
#define OPEN_AT(effect) {effect, 1, true, 2, WRITES_OR_NOFOLLOW, 0}

/* clang-format off */
#define SYSTEM_CALLS_WITH_FUNCTIONS(X)                                                                                 \
    X(stat, PLAIN(STATS)) X(statx, AT_WITH_FLAGS(STATX, 2)) X(access, PLAIN(ASKS)) X(statfs, PLAIN(ASKS))              \
    X(getxattr, PLAIN(ASKS)) X(listxattr, PLAIN(ASKS)) X(open, OPEN) X(openat, OPEN_AT(OPENS))                         \
    X(open_tree, AT_WITH_FLAGS(OPENS, 2)) X(readlink, PLAIN(READS_LINK)) X(readlinkat, AT(READS_LINK))                 \
    X(chmod, PLAIN(ACTS)) X(chown, PLAIN(ACTS)) X(fchownat, AT_WITH_FLAGS(ACTS, 4))                                    \
    X(utime, PLAIN(ACTS)) X(utimes, PLAIN(ACTS)) X(futimesat, AT(ACTS)) X(utimensat, AT_WITH_FLAGS(ACTS, 3))           \
    X(setxattr, PLAIN(ACTS)) X(removexattr, PLAIN(ACTS)) X(inotify_add_watch, {ACTS, 1, false, 2, IN_DONT_FOLLOW, 0})  \
    X(fanotify_mark, {ACTS, 4, true, 1, FAN_MARK_DONT_FOLLOW | FAN_MARK_FLUSH, 0})                                     \
    X(linkat, AT_IF_ASKED(ACTS)) X(name_to_handle_at, AT_IF_ASKED(ACTS)) X(mount, {ACTS, 0, false, 3, 0, MS_BIND})     \
    X(execve, PLAIN(EXECUTES)) X(execveat, AT_WITH_FLAGS(EXECUTES, 4))

#define OTHER_SYSTEM_CALLS(X)                                                                                          \
    X(newfstatat, AT_WITH_FLAGS(STATS, 3)) X(faccessat, AT(ASKS)) X(faccessat2, AT_WITH_FLAGS(ASKS, 3))                \
    X(openat2, OPEN_AT(OPENAT2)) X(fchmodat, AT(ACTS)) X(fchmodat2, AT_WITH_FLAGS(ACTS, 3))                            \
    X(getxattrat, AT_WITH_FLAGS(ASKS, 2)) X(listxattrat, AT_WITH_FLAGS(ASKS, 2))                                       \
    X(setxattrat, AT_WITH_FLAGS(ACTS, 2)) X(removexattrat, AT_WITH_FLAGS(ACTS, 2))

#define OTHER_FUNCTIONS(X)                                                                                             \
    X(stat64, PLAIN(STATS)) X(fstatat, AT_WITH_FLAGS(STATS, 3)) X(fstatat64, AT_WITH_FLAGS(STATS, 3))                  \
    X(faccessat, AT_WITH_FLAGS(ASKS, 3)) X(eaccess, PLAIN(ASKS)) X(euidaccess, PLAIN(ASKS)) X(pathconf, PLAIN(ASKS))   \
    X(statfs64, PLAIN(ASKS)) X(statvfs, PLAIN(ASKS)) X(statvfs64, PLAIN(ASKS)) X(fchmodat, AT_WITH_FLAGS(ACTS, 3))     \
    X(open64, OPEN) X(__open_2, OPEN) X(__open64_2, OPEN)                                                              \
    X(openat64, OPEN_AT(OPENS)) X(__openat_2, OPEN_AT(OPENS)) X(__openat64_2, OPEN_AT(OPENS))                          \
    X(posix_spawn_file_actions_addopen, {ACTS, 2, false, 3, WRITES_OR_NOFOLLOW, 0})                                    \
    X(__readlink_chk, PLAIN(READS_LINK)) X(__readlinkat_chk, AT(READS_LINK))                                           \
    X(execv, PLAIN(EXECUTES)) X(execvp, PLAIN(EXECUTES_BY_NAME)) X(execvpe, PLAIN(EXECUTES_BY_NAME))                   \
    X(posix_spawn, SECOND(EXECUTES)) X(posix_spawnp, SECOND(EXECUTES_BY_NAME))

/* What code calls that was built for a glibc before 2.33. Later ones have these only by version. */
#define OLD_FUNCTIONS(X)                                                                                               \
    X(__xstat, SECOND(STATS)) X(__fxstatat, {STATS, 2, true, 4, AT_SYMLINK_NOFOLLOW, 0})                               \
    X(__xstat64, SECOND(STATS)) X(__fxstatat64, {STATS, 2, true, 4, AT_SYMLINK_NOFOLLOW, 0})
/* clang-format on */

static long invoke(any_function *function, const long *with) {
    return function(with[0], with[1], with[2], with[3], with[4], with[5], with[6]);
}

/* `path` points into `all`, and the buffer and its size follow it. */
static long read_link(any_function *function, const long *all, long *path) {
    /* This lets the function find fault with the other arguments, and leaves nothing in the buffer. */
    int error = errno;
    const char *target = own_link_target();
    *path = (long)"/";
    invoke(function, all);
    if ((int)path[2] <= 0)
        return -1;
    errno = *target ? error : ENOENT;
    size_t length = strnlen(target, (size_t)path[2]);
    memcpy((char *)path[1], target, length);
    return length ? (long)length : -1;
}

static bool follows_links(struct form form, long flags) {
    if (form.effect == OPENAT2)
        flags = (long)((const struct open_how *)flags)->flags;
    return !(flags & form.unless) && (flags & form.only_if) == form.only_if;
}

static bool opens(struct form form) {
    return form.effect == OPENS || form.effect == OPENAT2;
}

/* Of the file that a call has found, or 0. The result saves looking the path up again. */
static uint64_t inode_found(struct form form, const long *path, int result) {
    return result < 0             ? 0
           : form.effect == STATS ? ((const struct stat *)path[1])->st_ino
           : form.effect == STATX ? ((const struct statx *)path[3])->stx_ino
           : opens(form)          ? inode_of_descriptor(result)
                                  : 0;
}

/* `all` are the function's arguments, and `form` describes them from `first` on. */
static long call(any_function *function, long *all, size_t first, struct form form) {
    long *path = &all[first + form.path], flags = all[first + form.flags];
    int folder = form.has_folder ? (int)path[-1] : AT_FDCWD, error = errno;
    const char *name = (const char *)*path;
    if (form.effect == READS_LINK)
        return names_link(folder, name) ? read_link(function, all, path) : invoke(function, all);
    if (form.effect == EXECUTES_BY_NAME)
        *path = (long)command_to_execute(name);
    else if (form.effect == EXECUTES && follows_links(form, flags))
        *path = (long)path_to_execute(folder, name);
    else if (form.effect == ACTS && follows_links(form, flags) && leads_to_link(folder, name, 0))
        *path = (long)own_link_target();
    long result = invoke(function, all);
    if (form.effect >= ACTS || ((int)result < 0 && errno != EACCES && errno != EROFS && errno != ENODATA) ||
        !follows_links(form, flags) || !leads_to_link(folder, name, inode_found(form, path, (int)result)))
        return result;
    if (opens(form) && (int)result >= 0)
        close((int)result);
    errno = error;
    *path = (long)own_link_target();
    return invoke(function, all);
}

#define IMPORT(name, ...) extern any_function real_##name __asm__(#name);
SYSTEM_CALLS_WITH_FUNCTIONS(IMPORT)
OTHER_FUNCTIONS(IMPORT)
IMPORT(syscall, )
IMPORT(prctl, )

/* GNU ld cannot link to these by version if a library has them without one, as AddressSanitizer's does. */
static any_function *real___xstat, *real___xstat64, *real___fxstatat, *real___fxstatat64;

static void import_old_functions(void) {
    real___xstat = (any_function *)dlvsym(RTLD_DEFAULT, "__xstat", "GLIBC_2.2.5");
    real___xstat64 = (any_function *)dlvsym(RTLD_DEFAULT, "__xstat64", "GLIBC_2.2.5");
    real___fxstatat = (any_function *)dlvsym(RTLD_DEFAULT, "__fxstatat", "GLIBC_2.4");
    real___fxstatat64 = (any_function *)dlvsym(RTLD_DEFAULT, "__fxstatat64", "GLIBC_2.4");
}

#define DEFINE(name, ...)                                                                                              \
    static long own_##name(long a, long b, long c, long d, long e, long f) {                                           \
        return call(real_##name, (long[ARGUMENT_LIMIT]){a, b, c, d, e, f}, 0, (struct form)__VA_ARGS__);               \
    }
SYSTEM_CALLS_WITH_FUNCTIONS(DEFINE)
OTHER_FUNCTIONS(DEFINE)
OLD_FUNCTIONS(DEFINE)

#define FORM(name, ...) [SYS_##name] = __VA_ARGS__,
static const struct form forms[] = {SYSTEM_CALLS_WITH_FUNCTIONS(FORM) OTHER_SYSTEM_CALLS(FORM)};

static long own_syscall(long number, long a, long b, long c, long d, long e, long f) {
    long all[ARGUMENT_LIMIT] = {number, a, b, c, d, e, f};
    if (number == SYS_seccomp || (number == SYS_prctl && (int)a == PR_SET_SECCOMP))
        own_link_stop_probing();
    bool has_path = (size_t)number < COUNT_OF(forms) && forms[number].effect;
    return has_path ? call(real_syscall, all, 1, forms[number]) : invoke(real_syscall, all);
}

static long own_prctl(long option, long a, long b, long c, long d) {
    if ((int)option == PR_SET_SECCOMP)
        own_link_stop_probing();
    return real_prctl(option, a, b, c, d, 0, 0);
}

/* ---- Other ways to execute ---- */

static int own_fexecve(int descriptor, char *const *argv, char *const *environment) {
    const char *path = path_to_execute(descriptor, "");
    return *path ? execve(path, argv, environment) : fexecve(descriptor, argv, environment);
}

__attribute__((used)) static const char *file_to_execute(const char *path) {
    return path_to_execute(AT_FDCWD, path);
}

/* Replaces the first argument with what `choose` returns for it. C cannot pass on a list of unknown length. */
#define DEFINE_WITH_LIST(name, choose)                                                                                 \
    __attribute__((visibility("hidden"))) void own_##name(void);                                                       \
    __asm__(".pushsection .text\n"                                                                                     \
            "own_" #name ": .cfi_startproc; endbr64\n"                                                                 \
            ".irp r, rsi, rdx, rcx, r8, r9; push %\\r; .cfi_adjust_cfa_offset 8; .endr\n"                              \
            "call " #choose "\n"                                                                                       \
            ".irp r, r9, r8, rcx, rdx, rsi; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"                              \
            "mov %rax, %rdi; xor %eax, %eax; jmp *" #name "@GOTPCREL(%rip)\n"                                          \
            ".cfi_endproc; .popsection");
DEFINE_WITH_LIST(execl, file_to_execute)
DEFINE_WITH_LIST(execle, file_to_execute)
DEFINE_WITH_LIST(execlp, command_to_execute)

/* ---- Functions whose path the C library reads too ---- */

static const char *followed(const char *path) {
    return leads_to_link(AT_FDCWD, path, 0) ? own_link_target() : path;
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
    ROW(prctl, ) ROW(fexecve, ) ROW(execl, ) ROW(execlp, ) ROW(execle, )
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

bool takes_path(const char *name) {
    const Elf64_Sym *symbol = scope_find(name);
    uintptr_t address = symbol ? scope_address(symbol) : 0;
    return address && address != (uintptr_t)own_syscall && address != (uintptr_t)own_prctl &&
           is_own_file_function(address);
}

bool is_own_realpath(uintptr_t address) {
    return address == (uintptr_t)own_realpath;
}
