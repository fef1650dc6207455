#include "loader/program/identity.h"

#include "base/frame_text.h"
#include "loader/program/own_file.h"
#include "loader/program/raw_libraries.h"
#include "loader/program/scope.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <thaw/thaw.h>

enum { SEGMENT_LIMIT = 16 };

static const char *program_name;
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

static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"dladdr", describe_address},       {"dladdr1", describe_address_further},
    {"backtrace_symbols", name_frames}, {"backtrace_symbols_fd", write_frames},
    {"dl_iterate_phdr", visit_files},   {"__gmon_start__", raw_library_check_caller},
};

void identity_list_functions(struct buffer *entries) {
    own_file_list_functions(entries);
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
