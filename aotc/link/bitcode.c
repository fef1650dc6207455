/*
 * Bitcode is merged: see merge.c. rustc's alone is compiled file by file, since it comes without -flto and would be
 * slow to optimise as a whole. Either way a linker needs other inputs than those that it was given:
 *
 *   - to merge: bitcode that has its origins and no ThinLTO summary, in archives whose index lists its symbols, which
 *     gcc-ar's does not;
 *   - to link after merging: only the objects that have no bitcode;
 *   - to link rustc's code: an object for each file of bitcode.
 *
 * One thaw-compile runs for each file or archive member that needs it, as many at once as there are CPUs.
 */
#include "aotc/link/bitcode.h"

#include "aotc/link/bitcode_inputs.h"
#include "aotc/link/linkers.h"
#include "aotc/link/merge.h"
#include "base/error.h"
#include "base/file.h"
#include "base/temporary_folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { CHILD_LIMIT = 64 };

enum purpose { TO_MERGE, AFTER_MERGING, FILE_BY_FILE };

struct converter {
    struct link_arguments *arguments;
    struct buffer inputs; /* of struct bitcode_input */
    char *folder, *compiler;
    enum purpose purpose;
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

/* Adds the path of a new file to `paths`, and returns it; NULL if memory ran out. It keeps the last component of
 * `name`, which messages show and --exclude-libs matches, and so lies in a folder of its own. */
static const char *add_new_path(struct converter *converter, struct command *paths, struct reader name,
                                const char *suffix) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%u", converter->folder, converter->next_file++);
    mkdir(folder, 0700); /* writing the file reports a failure */
    const uint8_t *slash = memrchr(name.at, '/', reader_left(&name)), *file = slash ? slash + 1 : name.at;
    command_addf(paths, "%s/%.*s%s", folder, (int)(name.end - file), (const char *)file, suffix);
    return paths->words.failed ? NULL : command_word(paths, command_count(paths) - 1);
}

static int add_copy(struct converter *converter, struct reader name, const char *suffix, struct reader contents,
                    struct command *paths) {
    const char *path = add_new_path(converter, paths, name, suffix);
    return path ? file_write(path, 0600, contents.at, reader_left(&contents)) : fail_out_of_memory();
}

static int add_compiled(struct converter *converter, const char *input, const struct member *member,
                        struct command *paths) {
    const char *output = add_new_path(converter, paths, member->name, "");
    if (!output)
        return fail_out_of_memory();
    struct command compile = {0};
    command_add(&compile, converter->compiler);
    command_add(&compile, "--bind=separate");
    command_addf(&compile, "--source-name=%s", basename(input)); /* the same at every link */
    if (converter->purpose == TO_MERGE)
        command_add(&compile, "--before-link");
    else
        add_compiler_options(&compile, converter->arguments);
    command_add(&compile, "-o");
    command_add(&compile, output);
    int status = add_copy(converter, member->name, ".bc", member->bitcode, &compile);
    if (!status)
        status = start_child(converter, &compile, input);
    command_free(&compile);
    return status;
}

/* Adds the path of what the member becomes, if anything. */
static int add_member(struct converter *converter, const struct bitcode_input *input, const struct member *member,
                      struct command *paths) {
    if (!member->bitcode.at)
        return add_copy(converter, member->name, "", member->contents, paths);
    if (converter->purpose == AFTER_MERGING)
        return 0;
    if (!member->is_prepared)
        return add_compiled(converter, input->path, member, paths);
    if (input->is_archive || member->bitcode.at != member->contents.at)
        return add_copy(converter, member->name, "", member->bitcode, paths);
    command_add(paths, input->path);
    return 0;
}

/* Makes a new archive, so that the linker still takes only the members that it needs. */
static int add_archive(struct converter *converter, const struct bitcode_input *input, struct command *paths) {
    struct command members = {0};
    int status = 0;
    FOR_EACH (const struct member, member, &input->members)
        status = status ? status : add_member(converter, input, member, &members);
    struct command *archiver = command_count(&members) ? BUFFER_PUSH(&converter->archivers, struct command) : NULL;
    const char *archive =
        archiver ? add_new_path(converter, paths, reader_over(input->path, strlen(input->path)), "") : NULL;
    if (archive) {
        command_add_quoted(archiver, "ar qcs");
        command_add(archiver, archive);
        if (converter->purpose == TO_MERGE)
            command_add(archiver, "--plugin=" OWN_PLUGIN);
        for (size_t i = 0; i < command_count(&members); i++)
            command_add(archiver, command_word(&members, i));
    } else if (!status && (command_count(&members) || members.words.failed)) {
        status = fail_out_of_memory();
    }
    command_free(&members);
    return status;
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

/* `merged`, unless it is NULL, goes where the first bitcode was. */
static int replace_inputs(struct converter *converter, enum purpose purpose, const char *merged) {
    converter->purpose = purpose;
    int status = 0;
    FOR_EACH (const struct bitcode_input, input, &converter->inputs) {
        struct command *paths = &input->argument->replacement;
        input->argument->is_replaced = true;
        command_free(paths);
        if (merged)
            command_add(paths, merged);
        merged = NULL;
        if (!status)
            status = input->is_archive
                         ? add_archive(converter, input, paths)
                         : add_member(converter, input, BUFFER_ITEMS(&input->members, struct member), paths);
    }
    return run_archivers(converter, finish_children(converter, status));
}

static bool is_from_rustc_alone(const struct converter *converter) {
    FOR_EACH (const struct bitcode_input, input, &converter->inputs)
        FOR_EACH (const struct member, member, &input->members)
            if (member->is_prepared)
                return false;
    return converter->arguments->has_plugin_options && !converter->arguments->asks_for_lto;
}

static int convert(struct converter *converter) {
    int processors = get_nprocs();
    converter->child_count = processors < CHILD_LIMIT ? (unsigned)processors : CHILD_LIMIT;
    if (!(converter->compiler = installed_path("bin/thaw-compile")))
        return THAW_EIO;
    int status = folder_create("thaw-ld", &converter->folder);
    if (status || is_from_rustc_alone(converter))
        return status ? status : replace_inputs(converter, FILE_BY_FILE, NULL);
    char object[PATH_MAX];
    snprintf(object, sizeof object, "%s/merged.o", converter->folder);
    if ((status = replace_inputs(converter, TO_MERGE, NULL)) ||
        (status = merge_and_compile(converter->arguments, converter->compiler, converter->folder, object)))
        return status;
    converter->arguments->was_merged = true;
    return replace_inputs(converter, AFTER_MERGING, access(object, F_OK) ? NULL : object);
}

int compile_bitcode_inputs(struct link_arguments *arguments, char **folder) {
    struct converter converter = {.arguments = arguments};
    int status = find_bitcode_inputs(arguments, arguments->asks_for_lto, &converter.inputs);
    /* Bitcode is merged even without -flto, and LLVM's plugin then takes that of fat objects too. */
    if (!status && converter.inputs.size && !arguments->asks_for_lto && !is_from_rustc_alone(&converter)) {
        free_bitcode_inputs(&converter.inputs);
        status = find_bitcode_inputs(arguments, true, &converter.inputs);
    }
    if (!status && converter.inputs.size)
        status = convert(&converter);
    free_bitcode_inputs(&converter.inputs);
    free(converter.compiler);
    *folder = converter.folder;
    return status;
}
