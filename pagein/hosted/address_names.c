#include "pagein/hosted/address_names.h"

#include "base/frame_text.h"
#include "pagein/hosted/code_place.h"
#include "pagein/hosted/imports.h"

#include <dlfcn.h>
#include <link.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int name_address(const void *address, Dl_info *info);
EXPORTED int name_address_further(const void *address, Dl_info *info, void **extra, int flags);
EXPORTED char **name_frames(void *const *addresses, int count);
EXPORTED void write_frames(void *const *addresses, int count, int descriptor);

/* The older version of dladdr1() is left to libc, which makes it the way there. */
int libc_dladdr1(const void *address, Dl_info *info, void **extra, int flags);

__asm__(".symver name_address, dladdr@GLIBC_2.2.5\n"
        ".symver name_address, dladdr@GLIBC_2.34\n"
        ".symver name_address_further, dladdr1@GLIBC_2.34\n"
        ".symver name_frames, backtrace_symbols@GLIBC_2.2.5\n"
        ".symver write_frames, backtrace_symbols_fd@GLIBC_2.2.5\n"
        ".symver libc_dladdr1, dladdr1@GLIBC_2.3.3");

/* With lld, a landmark such as `_end` may name one byte of a body. */
static bool is_in_body(const void *address, const Dl_info *info, struct code_place *out) {
    return (!info->dli_sname || info->dli_saddr == address) && find_code_place(address, out);
}

/* Gives `info` the method's symbol, if it has one. Its address is the body's, since callers subtract it. An offset in
 * code that was made at run time would lead tools to some other line, so that comes to 0. */
static void name_method(const void *address, const struct code_place *place, Dl_info *info, void **extra, int flags) {
    Dl_info of_stub;
    void *stubs_extra = NULL;
    bool is_named = !place->is_at_end && libc_dladdr1((void *)place->stub, &of_stub, &stubs_extra, flags) &&
                    (uintptr_t)of_stub.dli_saddr == place->stub;
    info->dli_sname = is_named ? of_stub.dli_sname : NULL;
    info->dli_saddr = !is_named ? NULL : place->home ? (void *)place->start : (void *)address;
    if (flags == RTLD_DL_SYMENT)
        *extra = is_named ? stubs_extra : NULL;
}

int name_address_further(const void *address, Dl_info *info, void **extra, int flags) {
    int found = libc_dladdr1(address, info, extra, flags);
    struct code_place place;
    if (found && is_in_body(address, info, &place))
        name_method(address, &place, info, extra, flags);
    return found;
}

int name_address(const void *address, Dl_info *info) {
    return name_address_further(address, info, NULL, 0);
}

/* A log outlasts the process, so it gets the address that the file's debug information has. */
static struct frame_name name_frame(const void *address) {
    struct frame_name frame = {.address = (uintptr_t)address};
    struct link_map *file;
    struct code_place place;
    Dl_info info;
    uintptr_t shift = 0;
    if (!libc_dladdr1(address, &info, (void **)&file, RTLD_DL_LINKMAP))
        return frame;
    if (is_in_body(address, &info, &place)) {
        name_method(address, &place, &info, NULL, 0);
        shift = place.home ? place.home - place.start : 0;
    }
    uintptr_t base = info.dli_sname ? (uintptr_t)info.dli_saddr + shift : file->l_addr;
    return (struct frame_name){info.dli_fname, info.dli_sname, frame.address + shift, base};
}

char **name_frames(void *const *addresses, int count) {
    return frames_to_strings(addresses, count, name_frame);
}

void write_frames(void *const *addresses, int count, int descriptor) {
    frames_write(addresses, count, name_frame, descriptor);
}

void address_names_reach_host(void) {
    struct stand_in stand_ins[] = {{"dladdr", name_address, NULL},
                                   {"dladdr1", name_address_further, NULL},
                                   {"backtrace_symbols", name_frames, NULL},
                                   {"backtrace_symbols_fd", write_frames, NULL}};
    rebind_libc_imports(stand_ins, COUNT_OF(stand_ins));
}
