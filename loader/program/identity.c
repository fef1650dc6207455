#include "loader/program/identity.h"

#include "base/frame_text.h"
#include "base/strings.h"
#include "loader/program/scope.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

enum { SEGMENT_LIMIT = 16 };

static const char *program_name, *program_path;
static void *program_base;

/* The program headers of the zone library that holds the program, and then one for the program's data. */
static Elf64_Phdr segments[SEGMENT_LIMIT];
static Elf64_Half segment_count;

static int list_segments(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    if (file->dlpi_addr != (uintptr_t)program_base || file->dlpi_phnum >= SEGMENT_LIMIT)
        return 0;
    memcpy(segments, file->dlpi_phdr, file->dlpi_phnum * sizeof *segments);
    segments[file->dlpi_phnum] = *(const Elf64_Phdr *)data;
    segment_count = file->dlpi_phnum + 1;
    return 1;
}

void identity_set(const char *name, uintptr_t data, size_t data_size) {
    struct dl_find_object space = {0};
    _dl_find_object((void *)data, &space);
    program_base = space.dlfo_map_start;
    uintptr_t offset = data - (uintptr_t)program_base;
    dl_iterate_phdr(list_segments, &(Elf64_Phdr){PT_LOAD, PF_R | PF_W, 0, offset, offset, 0, data_size, 1});
    program_name = name;
    program_path = realpath(name, NULL);
}

/* ---- Addresses ---- */

/* A body has no lasting address, so a place in one is named by its method, at the method's address. */
static int describe_address_further(const void *address, Dl_info *info, void **extra, int flags) {
    int is_found = dladdr1(address, info, extra, flags);
    if (!is_found || info->dli_fbase != program_base)
        return is_found;
    thaw_location location = {.size = sizeof location};
    const Elf64_Sym *symbol = scope_symbol_at(thaw_find_pc(address, &location) ? address : location.method);
    info->dli_fname = program_name;
    info->dli_sname = symbol ? scope_name(symbol) : NULL;
    info->dli_saddr = symbol ? (void *)scope_address(symbol) : NULL;
    if (flags == RTLD_DL_SYMENT)
        *extra = (void *)symbol;
    return is_found;
}

static int describe_address(const void *address, Dl_info *info) {
    return describe_address_further(address, info, NULL, 0);
}

/* The program has no file with addresses, so a frame in it has a symbol and an offset, or neither. */
static struct frame_name name_frame(const void *address) {
    struct frame_name frame = {.address = (uintptr_t)address};
    thaw_location location = {.size = sizeof location};
    struct link_map *file;
    Dl_info info;
    if (!describe_address_further(address, &info, (void **)&file, RTLD_DL_LINKMAP))
        return frame;
    bool is_in_program = info.dli_fbase == program_base;
    if (is_in_program && !thaw_find_pc(address, &location))
        info.dli_saddr = (char *)address - location.offset;
    uintptr_t base = info.dli_sname ? (uintptr_t)info.dli_saddr : is_in_program ? 0 : file->l_addr;
    return (struct frame_name){info.dli_fname, info.dli_sname, frame.address, base};
}

static char **name_frames(void *const *addresses, int count) {
    return frames_to_strings(addresses, count, name_frame);
}

static void write_frames(void *const *addresses, int count, int descriptor) {
    frames_write(addresses, count, name_frame, descriptor);
}

typedef int file_visitor(struct dl_phdr_info *file, size_t size, void *user);

struct visit {
    file_visitor *visitor;
    void *user;
};

/* A conservative garbage collector finds its roots in the writable segments. */
static int visit_file(struct dl_phdr_info *file, size_t size, void *argument) {
    const struct visit *visit = argument;
    if (!segment_count || file->dlpi_addr != (uintptr_t)program_base)
        return visit->visitor(file, size, visit->user);
    struct dl_phdr_info with_data = *file;
    with_data.dlpi_phdr = segments;
    with_data.dlpi_phnum = segment_count;
    return visit->visitor(&with_data, sizeof with_data, visit->user);
}

static int visit_files(file_visitor *visitor, void *user) {
    return dl_iterate_phdr(visit_file, &(struct visit){visitor, user});
}

/* ---- The program's file ---- */

static bool names_executable(const char *path) {
    static const char prefix[] = "/proc/";
    if (!program_path || !path || !starts_with(path, prefix))
        return false;
    char *end;
    path += strlen(prefix);
    return !strcmp(path, "self/exe") || !strcmp(path, "thread-self/exe") ||
           (strtol(path, &end, 10) == getpid() && !strcmp(end, "/exe"));
}

static ssize_t read_link_at(int folder, const char *path, char *out, size_t size) {
    if (!size || !names_executable(path))
        return readlinkat(folder, path, out, size);
    size_t length = strnlen(program_path, size);
    memcpy(out, program_path, length);
    return (ssize_t)length;
}

static ssize_t read_link(const char *path, char *out, size_t size) {
    return names_executable(path) ? read_link_at(AT_FDCWD, path, out, size) : readlink(path, out, size);
}

/* The result must come from the program's allocator, so this is not the import that heaps.c takes over. */
static char *(*volatile c_library_realpath)(const char *, char *);

static char *resolve_path(const char *path, char *out) {
    return c_library_realpath(names_executable(path) ? program_path : path, out);
}

static char *canonicalise_path(const char *path) {
    return resolve_path(path, NULL);
}

/* Each of the functions that open a file calls its own namesake, since a preloaded library may define only that. */

/* Only for reading: the kernel refuses to open a running executable for writing. */
static const char *path_to_open(const char *path, int flags) {
    return (flags & (O_ACCMODE | O_TRUNC | O_NOFOLLOW)) == O_RDONLY && names_executable(path) ? program_path : path;
}

/* On x86-64, a variadic `mode` comes in the same register as a fixed one. */
static int open_path(const char *path, int flags, mode_t mode) {
    return open(path_to_open(path, flags), flags, mode);
}

static int open_large(const char *path, int flags, mode_t mode) {
    return open64(path_to_open(path, flags), flags, mode);
}

static int open_at(int folder, const char *path, int flags, mode_t mode) {
    return openat(folder, path_to_open(path, flags), flags, mode);
}

static int open_large_at(int folder, const char *path, int flags, mode_t mode) {
    return openat64(folder, path_to_open(path, flags), flags, mode);
}

static const char *path_of_stream(const char *path, const char *mode) {
    return path_to_open(path, *mode == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR);
}

static FILE *open_stream(const char *path, const char *mode) {
    return fopen(path_of_stream(path, mode), mode);
}

static FILE *open_large_stream(const char *path, const char *mode) {
    return fopen64(path_of_stream(path, mode), mode);
}

/* What _FORTIFY_SOURCE makes of those. */
void __chk_fail(void);
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);

static int open_checked(const char *path, int flags) {
    return __open_2(path_to_open(path, flags), flags);
}

static int open_large_checked(const char *path, int flags) {
    return __open64_2(path_to_open(path, flags), flags);
}

static ssize_t read_link_checked(const char *path, char *out, size_t size, size_t room) {
    if (size > room)
        __chk_fail();
    return read_link(path, out, size);
}

static char *resolve_path_checked(const char *path, char *out, size_t room) {
    if (room < PATH_MAX)
        __chk_fail();
    return resolve_path(path, out);
}

static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"dladdr", describe_address},
    {"dladdr1", describe_address_further},
    {"backtrace_symbols", name_frames},
    {"backtrace_symbols_fd", write_frames},
    {"dl_iterate_phdr", visit_files},
    {"open", open_path},
    {"open64", open_large},
    {"__open_2", open_checked},
    {"__open64_2", open_large_checked},
    {"openat", open_at},
    {"openat64", open_large_at},
    {"fopen", open_stream},
    {"fopen64", open_large_stream},
    {"readlink", read_link},
    {"readlinkat", read_link_at},
    {"__readlink_chk", read_link_checked},
    {"realpath", resolve_path},
    {"__realpath_chk", resolve_path_checked},
    {"canonicalize_file_name", canonicalise_path},
};

void identity_list_functions(struct buffer *entries) {
    c_library_realpath = realpath;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        buffer_append(entries, &(struct scope_entry){functions[i].name, (uintptr_t)functions[i].function, 0, STT_FUNC},
                      sizeof(struct scope_entry));
}

bool is_identity_function(uintptr_t address) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (address == (uintptr_t)functions[i].function)
            return true;
    return false;
}
