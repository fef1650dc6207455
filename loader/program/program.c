#include "loader/program/program.h"

#include "base/error.h"
#include "loader/input/library.h"
#include "loader/module/names.h"
#include "loader/program/arguments.h"
#include "loader/program/held.h"
#include "loader/program/identity.h"
#include "loader/program/own_link.h"
#include "loader/program/raw_calls.h"
#include "loader/program/raw_libraries.h"
#include "loader/program/rebind.h"
#include "loader/program/scope.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>

static size_t own_file_count;         /* of the files that ld.so had mapped before the program's libraries */
static struct buffer named_libraries; /* of struct library */
static bool has_fixed_tls;
static size_t tls_offset; /* of the program's thread-local data in the executable's block */

/* The linker's names that an executable exports. */
static struct scope_entry landmarks[] = {{.name = "_start"}, {.name = "data_start"},  {.name = "__data_start"},
                                         {.name = "_edata"}, {.name = "__bss_start"}, {.name = "_end"}};

static void add_entry(struct buffer *entries, struct scope_entry entry) {
    buffer_append(entries, &entry, sizeof entry);
}

/* Frees the entries. */
static int build_scope(struct buffer *entries) {
    identity_list_functions(entries);
    int status = scope_build(entries);
    buffer_free(entries);
    return status;
}

static int set_scope(struct buffer *entries) {
    int status = build_scope(entries);
    return status ? status : scope_install();
}

static int reset_scope(void) {
    return set_scope(&(struct buffer){0});
}

/* ---- Opening the libraries ---- */

/* libm has no constructor to hold back, so a program that needs only libm skips held_open(). */
static bool needs_holding(const struct buffer *paths) {
    FOR_EACH (const char *, path, paths)
        if (strcmp(basename(*path), LIBM_SO) != 0 && strcmp(basename(*path), LIBMVEC_SO) != 0)
            return true;
    return false;
}

/* ld.so refuses a library that imports a variable which nothing defines. The program's have no addresses yet, so they
 * get any until program_bind(). A name that the process has is left out, since the process may be using it. */
static int set_placeholders(const struct link *link) {
    struct buffer entries = {0};
    FOR_EACH (struct symbol *, each, &link->globals) {
        const char *name = (*each)->source->name;
        if ((*each)->kind == SYMBOL_UNDEFINED || (*each)->is_hidden || quiet_dlsym(RTLD_DEFAULT, name))
            continue;
        add_entry(&entries, (*each)->source->type == STT_TLS
                                ? (struct scope_entry){name, 0, 0, STT_TLS}
                                : (struct scope_entry){name, (uintptr_t)abort, 0, STT_FUNC});
    }
    for (size_t i = 0; i < COUNT_OF(landmarks); i++)
        add_entry(&entries, (struct scope_entry){landmarks[i].name, (uintptr_t)abort, 0, STT_NOTYPE});
    return set_scope(&entries);
}

static int hold_libraries(const struct link *link, const struct buffer *paths) {
    if (held_open(paths) != HELD_REFUSED)
        return 0;
    int status = set_placeholders(link);
    if (!status && held_open(paths) == HELD_REFUSED)
        status = fail(THAW_EFORMAT, "%s: cannot load a library: %s; name an object or a working library",
                      link_name(link), dlerror());
    int reset_status = reset_scope();
    return status ? status : reset_status;
}

int program_open_libraries(struct link *link, const struct buffer *paths) {
    struct buffer files = {0};
    if (!own_file_count) {
        mapped_list(&files);
        own_file_count = BUFFER_COUNT(&files, struct mapped_file);
        arguments_announce(link->options->user, &files);
        files.size = 0;
    }
    int status = reset_scope();
    if (!status && needs_holding(paths))
        status = hold_libraries(link, paths);
    FOR_EACH (const char *, path, paths)
        if (!status)
            status = library_open(*path, true, &link->libraries);
    mapped_list(&files);
    if (!status && files.failed)
        status = fail_out_of_memory();
    FOR_EACH (struct library, library, &link->libraries) {
        const struct mapped_file *file = status ? NULL : mapped_with_handle(&files, library->handle);
        library->is_new = file && file >= BUFFER_ITEMS(&files, struct mapped_file) + own_file_count;
        library->may_allocate = true;
    }
    buffer_free(&files);
    return status;
}

/* ---- What the program defines ---- */

static bool exports_tls(const struct exports *exports) {
    for (size_t i = 0; i < exports->count; i++)
        if (exports->items[i].is_thread_local && !exports->items[i].is_hidden)
            return true;
    return false;
}

/* Libraries can use the program's thread-local variables only if those lie in a block that ld.so allocated. */
static void move_tls_into_executable(const struct link *link) {
    const struct area *area = &link->areas[AREA_TLS];
    uint8_t *room = program_tls_room(link);
    if (!room)
        return;
    struct mapped_file executable = mapped_executable();
    tls_offset = (size_t)(room - executable.tls_block);
    uintptr_t image = executable.bias + mapped_segment(&executable, PT_TLS)->p_vaddr + tls_offset;
    if ((has_fixed_tls = mapped_write(&executable, (void *)image, area->bytes, link->tls_initial_size))) {
        memcpy(room, area->bytes, link->tls_initial_size);
        tls_use_static_block(link->piece->extras->tls, room);
    }
    mapped_protect(&executable);
}

int program_note_definitions(struct link *link) {
    raw_calls_scan_sections(link);
    const struct area *data = &link->areas[AREA_DATA];
    const struct program_start *start = link->options->user;
    const char *name = start->name ? start->name : link_name(link);
    identity_set(name, data->address, data->size);
    own_link_set(name, start->path);
    for (size_t i = 0; i < COUNT_OF(landmarks); i++)
        landmarks[i].address = landmark_address(link, landmarks[i].name);
    if (link->needs_static_tls || exports_tls(link->piece->exports))
        move_tls_into_executable(link);
    if (link->needs_static_tls && !has_fixed_tls)
        return fail(THAW_EUNSUPPORTED, "%s: its thread-local variables cannot be set up; allow mprotect()",
                    link_name(link));
    buffer_append(&named_libraries, link->libraries.bytes, link->libraries.size);
    return named_libraries.failed ? fail_out_of_memory() : 0;
}

static void list_exports(const struct exports *exports, struct buffer *entries) {
    for (const struct export *export = exports->items; export < exports->items + exports->count; export ++) {
        struct scope_entry entry = {export->name, export->address, export->size, STT_NOTYPE};
        if (export->is_thread_local && has_fixed_tls)
            entry = (struct scope_entry){export->name, tls_offset + export->address, export->size, STT_TLS};
        else if (export->is_thread_local)
            entry = (struct scope_entry){export->name, (uintptr_t)refuse_unreachable_tls, 0, STT_GNU_IFUNC};
        if (!export->is_hidden && !export->is_forwarded)
            add_entry(entries, entry);
    }
}

/* A library that the program names comes before the C library, where dlopen() has put it after. A definition that has
 * a version of its own answers no reference to the C library's. */
static void list_overriding_symbols(const struct mapped_file *file, struct buffer *entries) {
    const Elf64_Sym *symbols = mapped_pointer(file, DT_SYMTAB);
    const Elf64_Versym *versions = mapped_pointer(file, DT_VERSYM);
    const char *strings = mapped_pointer(file, DT_STRTAB);
    for (uint32_t i = 0, count = mapped_symbol_count(file); i < count; i++) {
        if (versions && versions[i] > VER_NDX_GLOBAL)
            continue;
        uint8_t type = ELF64_ST_TYPE(symbols[i].st_info);
        if (symbols[i].st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC))
            continue;
        const char *name = strings + symbols[i].st_name;
        void *found = quiet_dlsym(RTLD_DEFAULT, name);
        void *wanted = mapped_holds(file, found) ? found : native_symbol(&named_libraries, name);
        if (wanted != found)
            add_entry(entries, (struct scope_entry){name, (uintptr_t)wanted, 0, STT_NOTYPE});
    }
}

/* ---- Binding ---- */

/* The C library's `_init` only calls __gmon_start__ if there is one. After a load of that, it ends in these bytes. */
static bool is_empty_initialiser(const uint8_t *code) {
    static const char endbr64[] = "\xf3\x0f\x1e\xfa", start[] = "\x48\x83\xec\x08\x48\x8b\x05";
    static const char end[] = "\x48\x85\xc0\x74\x02\xff\xd0\x48\x83\xc4\x08\xc3";
    const char *at = (const char *)code;
    at += strncmp(at, endbr64, strlen(endbr64)) ? 0 : strlen(endbr64);
    return !strncmp(at, start, strlen(start)) && !strncmp(at + strlen(start) + sizeof(int32_t), end, strlen(end));
}

/* The compiler's start-up files bring an `_init` and one constructor. */
static bool has_own_constructors(const struct mapped_file *file) {
    const uint8_t *init = mapped_pointer(file, DT_INIT);
    return (init && !is_empty_initialiser(init)) || mapped_number(file, DT_INIT_ARRAYSZ) > (init ? sizeof(void *) : 0);
}

/* Checks for a library whose constructors ran early: its blocks would later be freed by the wrong allocator. */
static int check_started_early(const struct buffer *files, void *handle) {
    static const char *const deallocators[] = {"free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdaPv"};
    const struct mapped_file *file = mapped_with_handle(files, handle);
    for (size_t i = 0; file && !is_held(file) && has_own_constructors(file) && i < COUNT_OF(deallocators); i++)
        if (scope_find(deallocators[i]) && quiet_dlsym(handle, deallocators[i]))
            return fail(THAW_EUNSUPPORTED,
                        "%s: its constructors ran before the program's own allocator was there; do not preload it, "
                        "or link the program with thaw-cc",
                        file->path);
    return 0;
}

static int check_libraries(const struct piece *piece, const struct buffer *files) {
    int status = 0;
    FOR_EACH (const struct library, library, preloaded_libraries())
        if (!status)
            status = check_started_early(files, library->handle);
    FOR_EACH (const struct library, library, &named_libraries)
        if (!status && library->is_new)
            status = check_started_early(files, library->handle);
    for (size_t i = own_file_count; !status && i < BUFFER_COUNT(files, struct mapped_file); i++)
        status = raw_library_check(&BUFFER_ITEMS(files, struct mapped_file)[i]);
    return status || has_fixed_tls || !exports_tls(piece->exports) ? status : rebind_check(files);
}

int program_bind(const struct piece *piece) {
    struct buffer files = {0}, entries = {0};
    mapped_list(&files);
    list_exports(piece->exports, &entries);
    buffer_append(&entries, landmarks, sizeof landmarks);
    FOR_EACH (const struct library, library, &named_libraries) {
        const struct mapped_file *file = library->is_new ? mapped_with_handle(&files, library->handle) : NULL;
        if (file)
            list_overriding_symbols(file, &entries);
    }
    entries.failed |= files.failed;
    int status = build_scope(&entries);
    if (!status)
        status = check_libraries(piece, &files);
    if (!status)
        status = rebind_libraries(&files);
    /* This comes last. Otherwise the C library could bind realloc() to the program's while malloc() is still its
     * own. */
    if (!status)
        status = scope_install();
    buffer_free(&files);
    buffer_free(&named_libraries);
    return status;
}

void program_start_libraries(struct piece *piece) {
    if (held_start(piece))
        finalise_before_libraries();
}
