/*
 * Opens libraries without running their constructors, for which dlopen() has no flag. dlopen() is given the *opener*: a
 * file, made in memory, that needs the libraries and has DF_1_INITFIRST. Its constructor runs once they are mapped and
 * relocated, and removes their constructors and destructors from their dynamic sections before ld.so reads those.
 * held_start() puts them back.
 */
#include "loader/program/held.h"

#include "loader/runtime/startup.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static const int64_t held_tags[] = {DT_INIT, DT_FINI, DT_INIT_ARRAYSZ, DT_FINI_ARRAYSZ};

struct held_library {
    struct mapped_file file;
    uint64_t values[COUNT_OF(held_tags)];
    bool is_visited;
};

static struct buffer libraries; /* of struct held_library, in the order of loading */
static char opener_path[64];
static _Atomic(const Elf64_Dyn *) starting; /* the library whose `_init` held_start() has called last */

static void do_nothing(void) {}

static void swap_tags(struct held_library *library) {
    for (size_t i = 0; i < COUNT_OF(held_tags); i++) {
        Elf64_Dyn *tag = mapped_tag(&library->file, held_tags[i]);
        uint64_t value = tag ? tag->d_un.d_val : 0;
        if (tag && mapped_write_word(&library->file, &tag->d_un, library->values[i]))
            library->values[i] = value;
    }
    mapped_protect(&library->file);
}

/* ld.so honours DF_1_INITFIRST for one file only. If a library has it too, all constructors have already run. */
static bool can_be_held(const struct mapped_file *file) {
    return !(mapped_number(file, DT_FLAGS_1) & DF_1_INITFIRST) && mapped_segment(file, PT_DYNAMIC)->p_flags & PF_W;
}

static void hold_new_libraries(void) {
    struct buffer files = {0};
    mapped_list(&files);
    const struct mapped_file *list = BUFFER_ITEMS(&files, struct mapped_file);
    size_t end = BUFFER_COUNT(&files, struct mapped_file), first = files.failed ? 0 : end;
    while (first && strcmp(list[first - 1].path, opener_path) != 0 && can_be_held(&list[first - 1]))
        first--;
    bool holds = first && !strcmp(list[first - 1].path, opener_path);
    struct held_library *library = holds ? buffer_extend(&libraries, (end - first) * sizeof *library) : NULL;
    for (; library && first < end; first++, library++) {
        uintptr_t nothing = (uintptr_t)do_nothing - list[first].bias;
        *library = (struct held_library){list[first], {nothing, nothing, 0, 0}, false};
        swap_tags(library);
    }
    buffer_free(&files);
}

/* The opener has one segment, at address 0. Its dynamic section and then its strings follow this. */
struct opener {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Sym no_symbol;
    void (*constructor)(void);
};

static void append_tag(struct buffer *out, int64_t tag, uint64_t value) {
    buffer_append(out, &(Elf64_Dyn){tag, {value}}, sizeof(Elf64_Dyn));
}

static void write_opener(const struct buffer *paths, struct buffer *out) {
    struct buffer strings = {0};
    buffer_extend(out, sizeof(struct opener));
    FOR_EACH (const char *, path, paths) {
        append_tag(out, DT_NEEDED, strings.size);
        buffer_append_string(&strings, *path);
    }
    append_tag(out, DT_FLAGS_1, DF_1_INITFIRST);
    append_tag(out, DT_INIT_ARRAY, offsetof(struct opener, constructor));
    append_tag(out, DT_INIT_ARRAYSZ, sizeof(void *));
    append_tag(out, DT_SYMTAB, offsetof(struct opener, no_symbol));
    append_tag(out, DT_STRSZ, strings.size);
    append_tag(out, DT_STRTAB, out->size + 2 * sizeof(Elf64_Dyn));
    append_tag(out, DT_NULL, 0);
    size_t start = sizeof(struct opener), dynamic_size = out->size - start;
    buffer_append(out, strings.bytes, strings.size);
    out->failed |= strings.failed;
    buffer_free(&strings);
    if (out->failed)
        return;
    *(struct opener *)out->bytes = (struct opener){
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = EM_X86_64,
                   .e_version = EV_CURRENT,
                   .e_phoff = offsetof(struct opener, segments),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 3},
        .segments = {{PT_LOAD, PF_R | PF_W, 0, 0, 0, out->size, out->size, (size_t)getpagesize()},
                     {PT_DYNAMIC, PF_R | PF_W, start, start, start, dynamic_size, dynamic_size, sizeof(void *)},
                     {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W}},
        .constructor = hold_new_libraries};
}

/* A debugger opens the file by the same path, so that must not say "self". */
static bool save_opener(const struct buffer *paths, int descriptor) {
    struct buffer bytes = {0};
    char process[16] = "";
    write_opener(paths, &bytes);
    bool is_saved = !bytes.failed && write(descriptor, bytes.bytes, bytes.size) == (ssize_t)bytes.size &&
                    readlink("/proc/self", process, sizeof process - 1) > 0;
    buffer_free(&bytes);
    snprintf(opener_path, sizeof opener_path, "/proc/%s/fd/%d", process, descriptor);
    return is_saved && !access(opener_path, R_OK);
}

enum held_outcome held_open(const struct buffer *paths) {
    int descriptor = memfd_create("thaw-libraries", MFD_CLOEXEC);
    if (descriptor < 0)
        return HELD_UNAVAILABLE;
    bool is_saved = save_opener(paths, descriptor);
    void *opener = is_saved ? dlopen(opener_path, RTLD_LAZY | RTLD_GLOBAL) : NULL;
    close(descriptor);
    if (!opener)
        return is_saved ? HELD_REFUSED : HELD_UNAVAILABLE;
    FOR_EACH (const char *, path, paths)
        dlopen(*path, RTLD_LAZY | RTLD_NOLOAD);
    dlclose(opener);
    return HELD_OPEN;
}

static struct held_library *find_held(const Elf64_Dyn *dynamic) {
    FOR_EACH (struct held_library, library, &libraries)
        if (library->file.dynamic == dynamic)
            return library;
    return NULL;
}

bool is_held(const struct mapped_file *file) {
    return find_held(file->dynamic);
}

bool is_being_started(const struct mapped_file *file) {
    return file->dynamic == starting;
}

/* ld.so knows a library by each name under which another has needed it. */
static struct held_library *find_needed(const char *name) {
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map))
        return find_held(map->l_ld);
    dlerror();
    return NULL;
}

static void start(struct held_library *library, struct piece *program) {
    if (!library || library->is_visited)
        return;
    library->is_visited = true;
    const struct mapped_file *file = &library->file;
    for (const Elf64_Dyn *tag = file->dynamic; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_NEEDED)
            start(find_needed((const char *)mapped_pointer(file, DT_STRTAB) + tag->d_un.d_val), program);
    swap_tags(library);
    constructor *init = (constructor *)mapped_pointer(file, DT_INIT);
    starting = file->dynamic;
    initialise_piece(program, &init, !!init);
    initialise_piece(program, mapped_pointer(file, DT_INIT_ARRAY), mapped_number(file, DT_INIT_ARRAYSZ) / sizeof init);
}

bool held_start(struct piece *program) {
    size_t count = BUFFER_COUNT(&libraries, struct held_library);
    for (size_t i = count; i--;)
        start(&BUFFER_ITEMS(&libraries, struct held_library)[i], program);
    buffer_free(&libraries);
    return count;
}
