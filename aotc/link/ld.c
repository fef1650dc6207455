/*
 * thaw-ld --thaw-linker=LINKER [--thaw-ir] [--thaw-lto | --native-lto] ARGUMENT...: runs the system linker with
 * start.S, module.ld and the runtime, and then the link step. thaw-cc runs it in the linker's place.
 *
 * The linker writes to the output's own name, which it also puts in version definitions, map files and dependency
 * files. What it writes is a correct, unmanaged program, and the link step replaces that with one rename.
 *
 * Whenever that route does not lead to a module, the linker is run again with the arguments as they came. So a link
 * fails only if it would without Thaw, with the same messages, and a file with no methods does not need the runtime.
 */
#include "aotc/link/bitcode.h"
#include "aotc/link/linkers.h"
#include "aotc/link/step.h"
#include "base/error.h"
#include "base/file.h"
#include "base/temporary_folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* This folder holds no library but the runtime, so searching it first changes nothing for the program. */
#define SUPPORT_FOLDER "lib/thaw"
#define RUNTIME_NAME "libthaw-rt.so.1"
#define PACK_RELOCATIONS "pack-relative-relocs"

enum { NOT_MANAGED = -1, TOO_OLD_TO_PACK = -2 };

static int report(void) {
    fprintf(stderr, "thaw-ld: error: %s\n", last_failure());
    return EXIT_FAILURE;
}

/* ---- Without Thaw ---- */

static bool has_methods(const char *path) {
    struct buffer file = {0};
    struct image image;
    bool found = !file_read(path, &file) && !image_open(path, file.bytes, file.size, &image) &&
                 image_section(&image, UNIT_SECTION);
    buffer_free(&file);
    return found;
}

/* `cause` is NULL if there is nothing to warn of. */
static int link_plainly(const struct link_arguments *arguments, const char *cause) {
    struct command command = {0};
    command_add(&command, arguments->linker);
    add_arguments_for(arguments->linker, &command, arguments, 0);
    int status;
    if (command_capture(&command, (struct streams){0}, &status))
        status = report();
    command_free(&command);
    /* libtool takes any text from its probe to mean that -static does not work. */
    if (!status && cause && strcmp(arguments->output, "conftest") != 0 && has_methods(arguments->output))
        fprintf(stderr, "thaw-ld: warning: %s. It works, but its code is not managed by Thaw\n", cause);
    return status;
}

/* ---- With Thaw ---- */

/* One try at a module. */
struct attempt {
    const char *linker, *support;
    bool pack_relocations;
};

/* The runtime's folder comes first in the run path. When CMake removes its own folders at install, it tidies the colon
 * before them but not the one after, and an empty element would mean the current directory. */
static void build_command(struct command *command, const struct link_arguments *arguments, struct attempt attempt) {
    const char *support = attempt.support;
    command_add(command, attempt.linker);
    command_addf(command, "--script=%s/module.ld", support);
    command_add(command, "--eh-frame-hdr");
    if (attempt.pack_relocations)
        command_add(command, "-z" PACK_RELOCATIONS);
    if (arguments->pie && !arguments->shared)
        command_add(command, "--defsym=" PROGRAM_HEADER_SYMBOL "=ADDR(" MODULE_HEADER ")");
    /* The runtime must find a libunwind that is linked statically: see pagein/zone/unwinders.h. */
    if (!arguments->shared)
        command_add(command, "--export-dynamic-symbol=_ULx86_64_local_addr_space");
    /* Under /usr, ld.so finds the runtime by itself, and distributions forbid a run path. */
    if (!arguments->omits_run_path && strcmp(support, "/usr/" SUPPORT_FOLDER) != 0)
        command_addf(command, "-rpath=%s", support);
    const char *run_path = getenv("LD_RUN_PATH");
    if (run_path && *run_path && !arguments->has_run_path && kind_of_linker(arguments->linker) != LINKER_LLD)
        command_addf(command, "-rpath=%s", run_path);
    command_addf(command, "%s/start.o", support);
    if (arguments->binds_now && !arguments->omits_relro)
        command_addf(command, "%s/relro.o", support);
    add_arguments_for(attempt.linker, command, arguments, ROLE_STRIP);
    command_add(command, "-Bdynamic");
    command_addf(command, "%s/" RUNTIME_NAME, support);
}

/* A library with DT_RUNPATH stops inheriting its loader's DT_RPATH, so one that asked for neither gets the latter. */
static void keep_inheriting_run_path(const struct image *image, const char *support) {
    const Elf64_Shdr *dynamic = image_section(image, ".dynamic");
    if (!dynamic || dynamic->sh_type != SHT_DYNAMIC)
        return;
    for (size_t i = 0; i < SECTION_COUNT(dynamic, Elf64_Dyn); i++) {
        Elf64_Dyn *tag = &SECTION_ITEMS(image, dynamic, Elf64_Dyn)[i];
        size_t size = strlen(support) + 1;
        const uint8_t *path = image_at(image, image->sections[dynamic->sh_link].sh_addr + tag->d_un.d_val, size);
        if (tag->d_tag == DT_RUNPATH && path && !memcmp(path, support, size))
            tag->d_tag = DT_RPATH;
    }
}

/* A build that failed must not look up to date. */
static int withdraw_output(const char *path) {
    unlink(path);
    return report();
}

static int replace_output(const char *path, const struct buffer *module) {
    struct stat status;
    if (!file_write(path, stat(path, &status) ? 0777 : status.st_mode & 0777, module->bytes, module->size))
        return EXIT_SUCCESS;
    return withdraw_output(path);
}

static int finish_module(const struct link_arguments *arguments, const char *support, struct buffer *cause) {
    struct buffer file = {0}, module = {0};
    struct image image;
    int status = file_read(arguments->output, &file);
    if (!status)
        status = image_open(arguments->output, file.bytes, file.size, &image);
    const Elf64_Shdr *table = status ? NULL : image_section(&image, MODULE_TABLE);
    if (table && table->sh_size) {
        if (arguments->shared)
            keep_inheriting_run_path(&image, support);
        status = link_step(&image, arguments->strip, &module);
    }
    if (status)
        buffer_printf(cause, "%s", last_failure());
    int result = !status && module.size ? replace_output(arguments->output, &module) : NOT_MANAGED;
    /* Fail rather than link plainly, since a link's result must not depend on free memory or disk space. */
    if (status == THAW_ENOMEM || status == THAW_EIO)
        result = withdraw_output(arguments->output);
    buffer_free(&file);
    buffer_free(&module);
    return result;
}

/* Holds the linker's messages back, and prints them only if the linker will not run again and repeat them. */
static int link_managed(const struct link_arguments *arguments, struct attempt attempt, struct buffer *cause) {
    struct buffer output = {0}, errors = {0};
    struct command command = {0};
    build_command(&command, arguments, attempt);
    int status = -1;
    bool captured = !command_capture(&command, (struct streams){NULL, &output, &errors}, &status);
    const char *text = errors.size ? (const char *)errors.bytes : "";
    char said[400];
    snprintf(said, sizeof said, "%.*s", (int)strcspn(text, "\n"), text);
    if (!captured) {
        status = status < 0 ? report() : withdraw_output(arguments->output);
    } else if (attempt.pack_relocations && strstr(said, PACK_RELOCATIONS)) {
        status = TOO_OLD_TO_PACK;
    } else if (!status) {
        status = finish_module(arguments, attempt.support, cause);
    } else if (status < EXIT_KILLED) {
        buffer_printf(cause, "%s: %s cannot lay out a Thaw module (%s); use only options that GNU ld or lld takes",
                      arguments->output, attempt.linker, said);
        status = NOT_MANAGED;
    }
    if (captured && status >= 0 && output.size)
        fwrite(output.bytes, 1, output.size, stdout);
    if (captured && status >= 0 && errors.size)
        fwrite(errors.bytes, 1, errors.size, stderr);
    command_free(&command);
    buffer_free(&output);
    buffer_free(&errors);
    return status;
}

static char *find_support(void) {
    static const char *const names[] = {"module.ld", "start.o", "relro.o", RUNTIME_NAME};
    char *support = installed_path(SUPPORT_FOLDER);
    for (size_t i = 0; support && i < COUNT_OF(names); i++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s/%s", support, names[i]);
        if (path.failed || access((const char *)path.bytes, R_OK)) {
            set_failure("%s/%s: cannot read it: %s; install Thaw again", support, names[i], strerror(errno));
            free(support);
            support = NULL;
        }
        buffer_free(&path);
    }
    return support;
}

/* Goes on to the next linker only if the last has given a cause. With none, the output simply has no methods. */
static int try_linkers(const struct link_arguments *arguments, const char *support, struct buffer *cause) {
    const char *linkers[LINKER_CHOICE_LIMIT];
    size_t count = choose_linkers(arguments->linker, linkers);
    int status = NOT_MANAGED;
    for (size_t i = 0; i < count && status == NOT_MANAGED && (!i || cause->size); i++) {
        buffer_free(cause);
        status = link_managed(arguments, (struct attempt){linkers[i], support, true}, cause);
        if (status == TOO_OLD_TO_PACK)
            status = link_managed(arguments, (struct attempt){linkers[i], support, false}, cause);
    }
    return status;
}

static int link_module(const struct link_arguments *arguments) {
    struct stat output;
    if (arguments->makes_no_module || (!stat(arguments->output, &output) && !S_ISREG(output.st_mode)))
        return link_plainly(arguments, NULL);
    struct buffer cause = {0};
    int status = NOT_MANAGED;
    if (!arguments->dynamic) {
        buffer_printf(&cause, "%s: linked statically, and Thaw's runtime is a shared library; drop -static",
                      arguments->output);
    } else if (arguments->has_script) {
        buffer_printf(&cause, "%s: laid out by a linker script of its own; drop -T", arguments->output);
    } else {
        char *support = find_support();
        status = support ? try_linkers(arguments, support, &cause) : report();
        free(support);
    }
    if (status == NOT_MANAGED)
        status = link_plainly(arguments, (const char *)cause.bytes);
    buffer_free(&cause);
    return status;
}

/* As a linker does that fails. */
static int withdraw_stale_output(const struct link_arguments *arguments) {
    struct stat output;
    return !lstat(arguments->output, &output) && S_ISREG(output.st_mode) ? withdraw_output(arguments->output)
                                                                         : report();
}

int main(int argc, char **argv) {
    struct link_arguments arguments;
    char *folder = NULL;
    int failure = read_link_arguments(argc, argv, &arguments);
    if (!failure && !arguments.is_question && !arguments.leaves_bitcode)
        failure = compile_bitcode_inputs(&arguments, &folder);
    int status = !failure ? link_module(&arguments) : folder ? withdraw_stale_output(&arguments) : report();
    folder_remove(folder);
    free_link_arguments(&arguments);
    return status;
}
