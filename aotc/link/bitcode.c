/*
 * Compiles bitcode inputs for ld.c. One thaw-compile runs for each file or archive member, as many at once as there are
 * CPUs. Each input is replaced by exactly one path, so the linker's arguments keep their positions.
 */
#include "aotc/link/bitcode.h"

#include "base/error.h"
#include "base/file.h"
#include "base/temporary_folder.h"
#include "format/object.h"

#include <libelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

enum { CHILD_LIMIT = 64 };

struct converter {
    char *folder, *compiler;
    const char *level; /* as -plugin-opt gave it */
    bool embeds_ir;
    unsigned next_file;
    struct buffer archivers; /* struct command, to be run once all is compiled */
    struct child {
        pid_t process;
        const char *input;
    } children[CHILD_LIMIT];
    unsigned child_count, next_child;
};

static int finish_child(struct child *child) {
    pid_t process = child->process;
    child->process = 0;
    if (process && command_wait(process))
        return fail(THAW_ECOMPILE, "%s: its bitcode could not be made into objects; see the message above",
                    child->input);
    return 0;
}

/* Waits for every child, also after a failure. Returns the first failure, which may be `status`. */
static int finish_children(struct converter *converter, int status) {
    for (struct child *child = converter->children; child < converter->children + converter->child_count; child++) {
        if (status && child->process)
            command_wait(child->process);
        else if (!status)
            status = finish_child(child);
        child->process = 0;
    }
    return status;
}

static int start_child(struct converter *converter, struct command *command, const char *input) {
    struct child *child = &converter->children[converter->next_child++ % converter->child_count];
    int status = finish_child(child);
    child->input = input;
    return status ? status : command_start(command, &child->process);
}

/* Adds the path of a new file to `paths`, and returns it; NULL if memory ran out. Its name shows in messages. */
static const char *add_new_path(struct converter *converter, struct command *paths, const char *name,
                                const char *suffix) {
    command_addf(paths, "%s/%u-%.100s%s", converter->folder, converter->next_file++, basename(name), suffix);
    return paths->words.failed ? NULL : command_word(paths, command_count(paths) - 1);
}

/* Adds the path of an object with these contents to `objects`. */
static int add_object(struct converter *converter, const char *input, const void *bytes, size_t size,
                      struct command *objects) {
    const char *object = add_new_path(converter, objects, input, ".o");
    if (!object)
        return fail_out_of_memory();
    if (!bitcode_has_magic(bytes, size))
        return file_write(object, 0600, bytes, size);
    struct command compile = {0};
    command_add(&compile, converter->compiler);
    command_add(&compile, "--bind=separate");
    command_addf(&compile, "--source-name=%s", basename(input)); /* the same at every link */
    command_addf(&compile, "-%s", converter->level);
    if (converter->embeds_ir)
        command_add(&compile, "-fthaw-ir");
    command_add(&compile, "-o");
    command_add(&compile, object);
    const char *source = add_new_path(converter, &compile, input, ".bc");
    int status = source ? file_write(source, 0600, bytes, size) : fail_out_of_memory();
    if (!status)
        status = start_child(converter, &compile, input);
    command_free(&compile);
    return status;
}

/* Fills `members` with a reader over each object or bitcode file in the archive. Returns whether any is bitcode. */
static bool list_members(const struct buffer *archive, struct buffer *members) {
    bool has_bitcode = false;
    elf_version(EV_CURRENT);
    Elf *whole = elf_memory((char *)archive->bytes, archive->size), *member;
    Elf_Cmd next = elf_kind(whole) == ELF_K_AR ? ELF_C_READ_MMAP : ELF_C_NULL;
    while ((member = elf_begin(-1, next, whole))) {
        size_t size = 0;
        const char *bytes = elf_rawfile(member, &size);
        struct reader contents = reader_over(bytes, size);
        has_bitcode |= bitcode_has_magic(bytes, size);
        if (bitcode_has_magic(bytes, size) || elf_kind(member) == ELF_K_ELF)
            buffer_append(members, &contents, sizeof contents);
        next = elf_next(member);
        elf_end(member);
    }
    elf_end(whole);
    return has_bitcode;
}

/* Makes a new archive of the compiled members, so that the linker still takes only those that it needs. */
static int add_archive(struct converter *converter, const char *input, const struct buffer *members,
                       struct command *words) {
    struct command *archiver = BUFFER_PUSH(&converter->archivers, struct command);
    const char *archive = add_new_path(converter, words, input, ".a");
    if (!archiver || !archive || members->failed)
        return fail_out_of_memory();
    command_add(archiver, "ar");
    command_add(archiver, "qcs");
    command_add(archiver, archive);
    int status = 0;
    FOR_EACH (const struct reader, member, members)
        status = status ? status : add_object(converter, input, member->at, reader_left(member), archiver);
    return status;
}

/* Adds the input, or its compiled replacement, to `words`. One that cannot be read is left for the linker to report. */
static int add_input(struct converter *converter, const char *input, struct command *words) {
    struct buffer file = {0}, members = {0};
    struct stat kind;
    bool readable = !stat(input, &kind) && S_ISREG(kind.st_mode) && !file_read(input, &file);
    int status = 0;
    if (readable && bitcode_has_magic(file.bytes, file.size))
        status = add_object(converter, input, file.bytes, file.size, words);
    else if (readable && list_members(&file, &members))
        status = add_archive(converter, input, &members, words);
    else
        command_add(words, input);
    buffer_free(&members);
    buffer_free(&file);
    return status;
}

static int prepare(struct converter *converter, const struct link_arguments *arguments) {
    for (size_t i = 0; i < command_count(&arguments->words); i++) {
        const char *word = command_word(&arguments->words, i), *equals = strchr(word, '=');
        const char *value = equals ? equals + 1 : word;
        if (arguments->roles[i] == ROLE_PLUGIN_OPTION && value[0] == 'O' && strlen(value) == 2)
            converter->level = value;
    }
    int processors = get_nprocs();
    converter->child_count = processors < CHILD_LIMIT ? (unsigned)processors : CHILD_LIMIT;
    if (!(converter->compiler = installed_path("bin/thaw-compile")))
        return THAW_EIO;
    return folder_create("thaw-ld", &converter->folder);
}

static int run_archivers(struct converter *converter, int status) {
    FOR_EACH (struct command, archiver, &converter->archivers) {
        pid_t process;
        if (!status && !(status = command_start(archiver, &process)) && command_wait(process))
            status = fail(THAW_EIO, "%s: ar could not write it; see the message above", command_word(archiver, 2));
        command_free(archiver);
    }
    buffer_free(&converter->archivers);
    return status;
}

int compile_bitcode_inputs(struct link_arguments *arguments, char **folder) {
    struct converter converter = {.level = "O2", .embeds_ir = arguments->embeds_ir};
    struct command words = {0};
    int status = prepare(&converter, arguments);
    for (size_t i = 0; !status && i < command_count(&arguments->words); i++) {
        const char *word = command_word(&arguments->words, i);
        if (arguments->roles[i] == ROLE_INPUT)
            status = add_input(&converter, word, &words);
        else
            command_add(&words, word);
    }
    status = run_archivers(&converter, finish_children(&converter, status));
    if (!status && words.words.failed)
        status = fail_out_of_memory();
    /* Only inputs are replaced, because fields of `arguments` point into the other words. */
    for (size_t i = 0; !status && i < command_count(&words); i++) {
        char **old = &BUFFER_ITEMS(&arguments->words.words, char *)[i], **new = &BUFFER_ITEMS(&words.words, char *)[i];
        char *replaced = *old;
        if (arguments->roles[i] == ROLE_INPUT) {
            *old = *new;
            *new = replaced;
        }
    }
    command_free(&words);
    free(converter.compiler);
    *folder = converter.folder;
    return status;
}
