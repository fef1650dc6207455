#include "loader/input/library.h"

#include "base/error.h"
#include "base/patterns.h"
#include "pagein/hosted/core_limit.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_FOLDERS                                                                                                 \
    "/usr/local/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/usr/local/lib64:/lib64:"         \
    "/usr/lib64:/usr/local/lib:/lib:/usr/lib"

/* Appends each folder of a list like PATH, with a NUL. */
static void add_folders(struct buffer *folders, const char *list) {
    while (list && *list) {
        size_t length = strcspn(list, ":");
        if (length) {
            buffer_append(folders, list, length);
            buffer_extend(folders, 1);
        }
        list += length + (list[length] == ':');
    }
}

static bool try_file(struct buffer *path, const char *folder, const char *prefix, const char *name,
                     const char *suffix) {
    path->size = 0;
    buffer_printf(path, "%s/%s%s%s", folder, prefix, name, suffix);
    return !path->failed && !access((const char *)path->bytes, F_OK);
}

static bool try_shared(struct buffer *path, const char *folder, const char *name) {
    return name[0] == ':' ? try_file(path, folder, "", name + 1, "") : try_file(path, folder, "lib", name, ".so");
}

static bool try_archive(struct buffer *path, const char *folder, const char *name) {
    return try_file(path, folder, "lib", name, ".a");
}

/* libNAME.so is only a link in a development package. It would lead to the highest libNAME.so.N. */
static bool try_versions(struct buffer *path, const char *folder, const char *name) {
    char best[NAME_MAX + 1] = "", prefix[NAME_MAX + 1];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "lib%s.so.", name);
    DIR *listing = length < sizeof prefix ? opendir(folder) : NULL;
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *file = entry->d_name;
        if (!strncmp(file, prefix, length) && !file[length + strspn(file + length, "0123456789.")] &&
            strverscmp(file, best) > 0)
            snprintf(best, sizeof best, "%s", file);
    }
    closedir(listing);
    return best[0] && try_file(path, folder, "", best, "");
}

static bool try_each(const struct buffer *folders, bool (*try)(struct buffer *, const char *, const char *),
                     const char *name, struct buffer *path) {
    for (struct reader list = reader_over(folders->bytes, folders->size); reader_left(&list);)
        if (try(path, read_string(&list), name))
            return true;
    return false;
}

static bool try_shared_or_archive(struct buffer *path, const char *folder, const char *name) {
    return try_shared(path, folder, name) || try_archive(path, folder, name);
}

int library_find(const char *name, const struct buffer *folders, struct buffer *path) {
    path->size = 0;
    /* These are parts of libc since glibc 2.34, or native_symbol() supplies them. */
    if (is_one_of(name, "c pthread dl rt util anl gcc gcc_s gcc_eh"))
        return 0;
    struct buffer chosen = {0}, usual = {0};
    for (size_t i = 0; i < BUFFER_COUNT(folders, const char *); i++)
        buffer_append_string(&chosen, BUFFER_ITEMS(folders, const char *)[i]);
    add_folders(&chosen, secure_getenv("LIBRARY_PATH"));
    add_folders(&usual, secure_getenv("LD_LIBRARY_PATH"));
    add_folders(&usual, SYSTEM_FOLDERS);
    /* The system's archives come last, since each process would hold its own copy of their code. */
    bool found = try_each(&chosen, try_shared_or_archive, name, path) || try_each(&usual, try_shared, name, path) ||
                 try_each(&chosen, try_versions, name, path) || try_each(&usual, try_versions, name, path) ||
                 try_each(&usual, try_archive, name, path);
    bool failed = chosen.failed || usual.failed || path->failed;
    buffer_free(&chosen);
    buffer_free(&usual);
    if (failed)
        return fail_out_of_memory();
    return found ? 0 : fail(THAW_EIO, "-l%s: cannot find that library; install it, or name its folder with -L", name);
}

bool is_shared_library(const void *bytes, size_t size) {
    Elf64_Ehdr header;
    if (size < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    return !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_type == ET_DYN;
}

int library_open(const char *path, bool is_global, struct buffer *libraries) {
    int mode = RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL);
    struct library library = {.handle = dlopen(path, mode | RTLD_NOLOAD)};
    if (!library.handle)
        library = (struct library){.handle = dlopen(path, mode), .is_new = true};
    if (!library.handle)
        return fail(THAW_EFORMAT, "%s: cannot load it as a library: %s; name an object or a working library", path,
                    dlerror());
    buffer_append(libraries, &library, sizeof library);
    if (!libraries->failed)
        return 0;
    dlclose(library.handle);
    return fail_out_of_memory();
}

void libraries_close(struct buffer *libraries) {
    for (size_t i = BUFFER_COUNT(libraries, struct library); i--;)
        dlclose(BUFFER_ITEMS(libraries, struct library)[i].handle);
    buffer_free(libraries);
}

static struct buffer preloaded;

static void find_preloaded(void) {
    char name[PATH_MAX];
    for (const char *list = secure_getenv("LD_PRELOAD"); list && *(list += strspn(list, " :"));) {
        size_t length = strcspn(list, " :");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        list += length;
        struct library library = {.handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)};
        if (library.handle)
            buffer_append(&preloaded, &library, sizeof library);
        else
            dlerror();
    }
}

const struct buffer *preloaded_libraries(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_preloaded);
    return &preloaded;
}

void *quiet_dlsym(void *handle, const char *name) {
    const char *version = strchr(name, '@');
    char *bare = version ? strndup(name, (size_t)(version - name)) : NULL;
    void *address = bare ? dlvsym(handle, bare, version + strspn(version, "@")) : dlsym(handle, name);
    free(bare);
    if (!address)
        dlerror();
    return address;
}

/* dlsym() also searches the library's dependencies, so this checks which file the address lies in. */
void *library_own_symbol(void *handle, const char *name) {
    struct link_map *map;
    struct dl_find_object owner;
    void *address = quiet_dlsym(handle, name);
    bool is_own = address && !dlinfo(handle, RTLD_DI_LINKMAP, &map) && !_dl_find_object(address, &owner) &&
                  owner.dlfo_link_map == map;
    return is_own ? address : NULL;
}

/* The C library keeps the allocator that it started with, and two cannot free each other's memory. */
static bool is_allocator(const char *name) {
    return is_one_of(name, "malloc calloc realloc reallocarray free memalign aligned_alloc posix_memalign valloc "
                           "pvalloc malloc_usable_size");
}

static void *libgcc_symbol(const char *name) {
    static _Atomic(void *) libgcc;
    if (name[0] != '_')
        return NULL;
    if (!libgcc)
        libgcc = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
    return libgcc ? quiet_dlsym(libgcc, name) : NULL;
}

static bool is_preloaded(const char *name) {
    FOR_EACH (const struct library, library, preloaded_libraries())
        if (library_own_symbol(library->handle, name))
            return true;
    return false;
}

void *native_symbol(const struct buffer *libraries, const char *name) {
    const struct library *list = BUFFER_ITEMS(libraries, struct library);
    size_t count = BUFFER_COUNT(libraries, struct library);
    void *address = NULL;
    /* A library precedes libc on a linker's command line. One that was already open keeps its place in ld.so's
     * order. */
    for (size_t i = 0; !address && i < count; i++)
        if (list[i].is_new && (list[i].may_allocate || !is_allocator(name)))
            address = library_own_symbol(list[i].handle, name);
    if (!address || is_preloaded(name))
        address = quiet_dlsym(RTLD_DEFAULT, name);
    for (size_t i = 0; !address && i < count; i++)
        address = quiet_dlsym(list[i].handle, name);
    /* Only in place of the C library's own. */
    if (limit_setter_named(name) && address == quiet_dlsym(RTLD_NEXT, name))
        return limit_setter_named(name);
    return address ? address : libgcc_symbol(name);
}
