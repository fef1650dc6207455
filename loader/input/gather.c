/*
 * Reads a load's arguments as a compiler driver does. It hands source and IR to compiling.c, opens shared
 * libraries, follows linker scripts, and pulls the archive members that the link needs. api/load.c calls it.
 */
#include "loader/input/gather.h"

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "format/archive.h"
#include "format/flags.h"
#include "format/slim_object.h"
#include "loader/input/compiling.h"
#include "loader/input/library.h"
#include "loader/input/linker_script.h"
#include "loader/input/piped.h"
#include "loader/program/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SCRIPT_DEPTH_LIMIT = 8, LARGE_FILE = 128 << 10 };

static int add_file(struct gathering *gathering, const char *path);

void *gathering_keep(struct gathering *gathering, void *memory) {
    buffer_append(&gathering->owned, &memory, sizeof memory);
    if (!gathering->owned.failed)
        return memory;
    free(memory);
    return NULL;
}

static int refuse_unless_loading(const struct gathering *gathering, const char *name) {
    return gathering->link ? 0 : fail(THAW_EINVAL, "%s: only source and IR can be compiled; give it to the load", name);
}

/* ---- Libraries and archives ---- */

static int open_library(struct gathering *gathering, const char *path) {
    struct link *link = gathering->link;
    char *full_path;
    if (asprintf(&full_path, "%s%s", strchr(path, '/') ? "" : "./", path) < 0 || !gathering_keep(gathering, full_path))
        return fail_out_of_memory();
    if (!is_program(link->options))
        return library_open(full_path, link->options->flags & THAW_GLOBAL, &link->libraries);
    buffer_append(&gathering->library_paths, &full_path, sizeof full_path);
    return gathering->library_paths.failed ? fail_out_of_memory() : 0;
}

static int add_library(struct gathering *gathering, const char *name) {
    struct buffer path = {0};
    int status = refuse_unless_loading(gathering, name);
    if (!status)
        status = library_find(name, &gathering->folders, &path);
    if (!status && path.size)
        status = add_file(gathering, (const char *)path.bytes);
    buffer_free(&path);
    return status;
}

static int add_script_file(struct gathering *gathering, const char *name) {
    if (starts_with(name, "-l"))
        return add_library(gathering, name + 2);
    if (name[0] == '/' || !access(name, F_OK))
        return add_file(gathering, name);
    char *exact;
    if (asprintf(&exact, ":%s", name) < 0 || !gathering_keep(gathering, exact))
        return fail_out_of_memory();
    return add_library(gathering, exact);
}

static int add_script(struct gathering *gathering, const struct load_source *source) {
    struct buffer names = {0};
    int status = 0;
    if (!read_linker_script(source->bytes, &names) || gathering->script_depth == SCRIPT_DEPTH_LIMIT)
        status = fail(THAW_EFORMAT, "%s: neither a library nor a linker script that leads to one; install it again",
                      source->name);
    else if (names.failed)
        status = fail_out_of_memory();
    gathering->script_depth++;
    for (struct reader list = reader_over(names.bytes, names.size); !status && reader_left(&list);)
        status = add_script_file(gathering, read_string(&list));
    gathering->script_depth--;
    buffer_free(&names);
    return status;
}

static int add_archive(struct gathering *gathering, const struct load_source *source) {
    struct archive *archive = BUFFER_PUSH(&gathering->archives, struct archive);
    return archive ? archive_open(source->name, source->bytes, source->size, archive) : fail_out_of_memory();
}

static int pull_member(struct gathering *gathering, const char *name) {
    FOR_EACH (struct archive, archive, &gathering->archives) {
        struct archive_member member;
        char *file;
        int status = archive_take(archive, name, &member);
        if (status)
            return status;
        if (!member.bytes)
            continue;
        if (asprintf(&file, "%s(%s)", archive->file, member.name) < 0 || !gathering_keep(gathering, file))
            return fail_out_of_memory();
        return link_add_object(gathering->link, file, member.bytes, member.size);
    }
    return 0;
}

/* The archives are one group: their order matters only where two define a name. */
static int pull_members(struct gathering *gathering) {
    struct link *link = gathering->link;
    int status = 0;
    FOR_EACH (const char *, name, &gathering->wanted) {
        const struct symbol *symbol = link_find_global(link, *name);
        if (!status && (!symbol || symbol->kind == SYMBOL_UNDEFINED))
            status = pull_member(gathering, *name);
    }
    /* A member can make a reference strong that was weak when its turn came. */
    for (size_t before = 0; !status && before != link->inputs.size;) {
        before = link->inputs.size;
        for (size_t i = 0; !status && i < BUFFER_COUNT(&link->globals, struct symbol *); i++) {
            const struct symbol *symbol = BUFFER_ITEMS(&link->globals, struct symbol *)[i];
            if (symbol->kind == SYMBOL_UNDEFINED && symbol->is_required && !is_builtin(symbol->source->name))
                status = pull_member(gathering, symbol->source->name);
        }
    }
    return status;
}

bool gathering_passed_over_member(struct gathering *gathering) {
    struct archive_member member;
    FOR_EACH (struct archive, archive, &gathering->archives)
        FOR_EACH (struct symbol *const, symbol, &gathering->link->globals)
            if ((*symbol)->kind == SYMBOL_UNDEFINED && !(*symbol)->is_required &&
                !archive_take(archive, (*symbol)->source->name, &member) && member.bytes)
                return true;
    return false;
}

/* ---- Files and arguments ---- */

static int add_object(struct gathering *gathering, const struct load_source *source) {
    int status = add_waiting_ir(gathering);
    return status ? status : link_add_object(gathering->link, source->name, source->bytes, source->size);
}

static int add_shared_library(struct gathering *gathering, const struct load_source *source) {
    return open_library(gathering, source->name);
}

typedef int source_adder(struct gathering *gathering, const struct load_source *source);

static source_adder *adder_for(const struct load_source *source) {
    if (source->is_file && is_shared_library(source->bytes, source->size))
        return add_shared_library;
    if (archive_has_magic(source->bytes, source->size))
        return add_archive;
    if (object_has_magic(source->bytes, source->size) ||
        (ends_with(source->name, ".o") && source->is_file && !bitcode_has_magic(source->bytes, source->size)))
        return add_object;
    if (source->is_file && (ends_with(source->name, ".so") || ends_with(source->name, ".a")))
        return add_script;
    return add_compiled;
}

static int add_source(struct gathering *gathering, const struct load_source *given) {
    struct load_source source = *given;
    struct reader contents = unwrap_bitcode(source.bytes, source.size);
    source.bytes = contents.at;
    source.size = reader_left(&contents);
    gathering->byte_count += source.size;
    source_adder *add = adder_for(&source);
    int status = add == add_compiled ? 0 : refuse_unless_loading(gathering, source.name);
    return status ? status : add(gathering, &source);
}

/* Opens a file that may be too large to read whole, and reads its ELF header. Returns -1 for any other file. */
static int open_large_elf(const char *path, struct stat *status, struct slim_start *start) {
    bool is_large = !stat(path, status) && S_ISREG(status->st_mode) && status->st_size >= LARGE_FILE;
    int descriptor = is_large ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0 || (!fstat(descriptor, status) && pread(descriptor, start, sizeof *start, 0) == sizeof *start &&
                           object_has_magic(start, sizeof *start) && !is_slim_object(start, sizeof *start)))
        return descriptor;
    close(descriptor);
    return -1;
}

/* Takes over the descriptor. */
static int add_large_object(struct gathering *gathering, const char *path, int descriptor, const struct stat *file) {
    const char *name = gathering_keep(gathering, strdup(path));
    struct sparse_copy *copy = name ? sparse_copy_open(name, descriptor, file) : NULL;
    if (!copy) {
        close(descriptor);
        return fail_out_of_memory();
    }
    gathering->copies[gathering->copy_count++] = copy;
    gathering->byte_count += copy->size;
    int status = add_waiting_ir(gathering);
    return status ? status : link_add_sparse_object(gathering->link, copy);
}

static int add_file(struct gathering *gathering, const char *path) {
    struct stat file = {0};
    struct slim_start start;
    int descriptor = gathering->link ? open_large_elf(path, &file, &start) : -1;
    if (descriptor >= 0) {
        bool is_library = is_shared_library(&start.header, sizeof start.header);
        if (!is_library && gathering->copy_count < COUNT_OF(gathering->copies) &&
            (uint64_t)file.st_size < FILE_SIZE_LIMIT)
            return add_large_object(gathering, path, descriptor, &file);
        close(descriptor);
        if (is_library)
            return open_library(gathering, path);
    }
    struct buffer bytes = {0};
    int status = S_ISFIFO(file.st_mode) ? piped_read(gathering->piped, path, &bytes) : file_read(path, &bytes);
    struct load_source source = {gathering_keep(gathering, strdup(path)), gathering_keep(gathering, bytes.bytes),
                                 bytes.size, .is_file = true};
    if (status)
        return status;
    return source.name && source.bytes ? add_source(gathering, &source) : fail_out_of_memory();
}

/* The value of -X`value` or of -X `value`. */
static const char *value_of(const char *const *word) {
    return word[0][2] ? word[0] + 2 : word[1];
}

static void read_language(struct gathering *gathering, const char *const *word) {
    gathering->language = strcmp(value_of(word), "none") != 0 ? value_of(word) : NULL;
}

/* Collects the flags. Sets the language of the load's own input from the first -x, unless another file precedes it. */
static int read_flags(struct gathering *gathering, const char *const *words) {
    int status = check_flags(TAKER_LOAD, words, INPUT_ANY, NULL, NULL);
    if (status)
        return status;
    bool is_first = true;
    for (; *words; words += 1 + flag_takes_value(*words)) {
        bool is_file = words[0][0] != '-', is_language = !is_file && words[0][1] == 'x';
        if (is_first && is_language)
            read_language(gathering, words);
        is_first &= !is_file && !is_language;
        if (is_file || is_language || words[0][1] == 'l')
            continue;
        if (words[0][1] == 'L' || words[0][1] == 'u') {
            const char *value = value_of(words);
            buffer_append(words[0][1] == 'L' ? &gathering->folders : &gathering->wanted, &value, sizeof value);
            continue;
        }
        buffer_append_string(&gathering->flags, words[0]);
        if (flag_takes_value(*words))
            buffer_append_string(&gathering->flags, words[1]);
    }
    return gathering->flags.failed || gathering->folders.failed || gathering->wanted.failed ? fail_out_of_memory() : 0;
}

/* Whether a flag has anything to act on is known only once the files have been read. */
static int check_flags_again(const struct gathering *gathering, const char *const *words) {
    const char *name = gathering->link ? link_name(gathering->link) : gathering->options->name;
    struct buffer warnings = {0};
    unsigned inputs = gathering->input_kinds | INPUT_OBJECT;
    return deliver_warnings(gathering, check_flags(TAKER_LOAD, words, inputs, name, &warnings), &warnings);
}

int gather(struct gathering *gathering, const struct load_source *first) {
    static const char *const none[] = {NULL};
    const char *const *all = gathering->options->arguments ? gathering->options->arguments : none;
    const char *const *words = all;
    int status = read_flags(gathering, words);
    if (!status)
        status = first->bytes ? add_source(gathering, first) : add_file(gathering, first->name);
    for (; !status && *words; words += 1 + flag_takes_value(*words)) {
        if (words[0][0] != '-')
            status = add_file(gathering, *words);
        else if (words[0][1] == 'l')
            status = add_library(gathering, value_of(words));
        else if (words[0][1] == 'x')
            read_language(gathering, words);
    }
    if (!status && gathering->link)
        status = add_waiting_ir(gathering);
    if (!status)
        status = check_flags_again(gathering, all);
    if (!gathering->link)
        return status;
    if (!status && gathering->archives.size)
        status = pull_members(gathering);
    if (!status && is_program(gathering->link->options))
        status = program_open_libraries(gathering->link, &gathering->library_paths);
    if (!status && !gathering->link->inputs.size)
        status = fail(THAW_EFORMAT, "%s: a library, with no program to use it; name an object, IR or source file too",
                      first->name);
    return status;
}

void gathering_free(struct gathering *gathering) {
    FOR_EACH (struct archive, archive, &gathering->archives)
        archive_close(archive);
    for (size_t i = 0; i < gathering->copy_count; i++)
        sparse_copy_close(gathering->copies[i]);
    FOR_EACH (void *, memory, &gathering->owned)
        free(*memory);
    buffer_free(&gathering->flags);
    buffer_free(&gathering->folders);
    buffer_free(&gathering->wanted);
    buffer_free(&gathering->waiting);
    buffer_free(&gathering->archives);
    buffer_free(&gathering->library_paths);
    buffer_free(&gathering->owned);
}
