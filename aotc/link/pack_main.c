/* `thaw pack`: its command line, its progress and its files. */
#include "aotc/link/debug_file.h"
#include "aotc/link/forecast.h"
#include "base/arguments.h"
#include "base/error.h"
#include "base/file.h"
#include "format/profile_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: thaw pack [--keep PROFILE]... [--debug PATH] MODULE [-o OUT]\n\n"
    "Compresses the bodies of an executable or shared library that thaw-cc linked, one at a time.\n"
    "Each is inflated when it is first called. A packed module can be packed again.\n"
    "It says how much memory it expects to save, or that packing will lose.\n"
    "The module gets a new build ID. If it has a separate debug file, one that matches is written too.\n\n"
    "  -k, --keep PROFILE  leave the methods that the profile names mapped, side by side; may be repeated\n"
    "      --debug PATH    the debug file, or its folder, if it is not where gdb would look\n"
    "  -o, --output OUT    write to OUT instead of replacing MODULE\n\n"
    "Example:\n"
    "  THAW_PROFILE=hot.txt ./server --self-test\n"
    "  thaw pack --keep hot.txt server";

struct pack_command {
    const char *module, *output, *debug;
    struct profile keep;
    bool has_profile;
};

static void show_progress(uint32_t done, uint32_t count) {
    if (done == count)
        fputs("\r\033[K", stderr);
    else if (done % 128 == 0)
        fprintf(stderr, "\rPacking: %u of %u methods", done, count);
}

static bool is_same_file(const char *path, const struct stat *other) {
    struct stat status;
    return !stat(path, &status) && status.st_dev == other->st_dev && status.st_ino == other->st_ino;
}

/* In place, the file keeps its mode and, where that is allowed, its owner. A set-id bit goes only with the owner. */
static int copy_permissions(const struct output *output, const struct stat *original) {
    bool same_owner =
        is_same_file(output->path, original) && !fchown(output->descriptor, original->st_uid, original->st_gid);
    /* Synced, because the original is about to go. */
    if (fchmod(output->descriptor, original->st_mode & (same_owner ? 07777 : 0777)) || fsync(output->descriptor))
        return output_failure(output, errno);
    return 0;
}

static int write_output(const struct pack_command *command, const struct buffer *file) {
    struct stat original;
    if (stat(command->module, &original) || !S_ISREG(original.st_mode))
        return file_write(command->output, 0777, file->bytes, file->size);
    struct output output;
    int status = output_open(command->output, 0600, &output);
    if (status)
        return status;
    if (!(status = output_write(&output, file->bytes, file->size)) && !(status = copy_permissions(&output, &original)))
        return output_commit(&output);
    output_abandon(&output);
    return status;
}

static void summarise(const struct pack_command *command, uint32_t method_count, const struct pack_result *result) {
    if (command->has_profile && !result->kept_count)
        fprintf(stderr, "thaw: warning: %s: the profile names none of its methods; record one by running it\n",
                command->module);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%s: packed %u methods from %.1f KiB to a store of %.1f KiB, and kept %u in %.1f KiB\n",
                command->output, method_count - result->kept_count, (double)result->cold_size / 1024,
                (double)result->store_size / 1024, result->kept_count, (double)result->kept_size / 1024);
}

/* Says nothing if the module itself goes to the standard output. */
static void print_forecast(const struct pack_command *command, const struct buffer *forecast) {
    struct stat standard_output;
    if (fstat(STDOUT_FILENO, &standard_output) || !is_same_file(command->output, &standard_output))
        fputs((const char *)forecast->bytes, stdout);
}

/* The debug file comes first, and is taken back if the module cannot be written. */
static int write_with_debug_file(struct pack_command *command, struct pack_result *result, struct debug_file *debug) {
    struct buffer linked = {0};
    int status = debug_file_write(debug, result, &command->keep, &linked);
    if (!status && (status = write_output(command, &linked)))
        debug_file_withdraw(debug);
    if (!status)
        debug_file_report(debug, &result->change);
    buffer_free(&linked);
    return status;
}

static int pack(struct pack_command *command) {
    struct buffer file = {0}, forecast = {0};
    struct linked_module module = {0};
    struct debug_file debug = {.module = command->module, .output = command->output, .given = command->debug};
    struct pack_result result = {0};
    struct pack_options how = {&command->keep, isatty(STDERR_FILENO) ? show_progress : NULL};
    int status = file_read(command->module, &file);
    if (!status)
        status = module_open(command->module, file.bytes, file.size, &module);
    if (!status)
        status = debug_file_find(&debug, &module);
    if (!status)
        status = pack_module(&module, &how, &result);
    if (!status) {
        describe_forecast(command->output, &module, &command->keep, &result, &forecast);
        status = forecast.failed ? fail_out_of_memory() : write_with_debug_file(command, &result, &debug);
    }
    if (!status) {
        summarise(command, module.method_count, &result);
        print_forecast(command, &forecast);
    }
    buffer_free(&forecast);
    pack_result_free(&result);
    debug_file_free(&debug);
    module_close(&module);
    buffer_free(&file);
    return status ? report_failure("%s", last_failure()) : EXIT_SUCCESS;
}

static int add_profile(const char *path, void *target) {
    struct pack_command *command = target;
    command->has_profile = true;
    if (!read_profile(path, &command->keep))
        return 0;
    profile_free(&command->keep);
    return report_failure("%s", last_failure());
}

static int read_path(const char *path, void *target) {
    *(const char **)target = path;
    return 0;
}

int main(int argc, char **argv) {
    (void)argc;
    struct pack_command command = {0};
    const struct verb_option options[] = {{"--keep", &command, add_profile, "a file name", "-k"},
                                          {"--output", &command.output, read_path, "a file name", "-o"},
                                          {"--debug", &command.debug, read_path, "a file or a folder", NULL},
                                          HELP_OPTION};
    int count =
        read_arguments((struct verb){"pack", help, .takes_abbreviations = true}, argv, options, COUNT_OF(options));
    command.module = argv[1];
    command.output = command.output ? command.output : command.module;
    int status = count == 1 ? pack(&command) : report_misuse("pack", "name one executable or shared library");
    profile_free(&command.keep);
    return status;
}
