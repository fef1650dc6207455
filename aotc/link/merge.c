/*
 * A first run of the linker resolves the symbols, takes members from archives, and stops with the merged bitcode, in
 * which all that nothing outside needs is local. thaw-compile optimises that and makes one object, which replaces the
 * bitcode in the real link.
 */
#include "aotc/link/merge.h"

#include "aotc/link/linkers.h"
#include "base/error.h"
#include "base/strings.h"
#include "format/object.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* These say only how LLVM is to divide or cache its work, or what each function says for itself. */
static const char idle_options[] = "thinlto* jobs=* cache-dir=* cache-policy=* partitions=* lto-partitions=* mcpu=* "
                                   "unifiedlto new-pass-manager -function-sections* -data-sections* -debugger-tune=*";

static bool is_level(const char *option) {
    return is_one_of(option, "O0 O1 O2 O3 Os Oz");
}

static const char *find_level(const struct link_arguments *arguments) {
    const char *level = "O2";
    FOR_EACH (const struct link_argument, one, &arguments->list)
        if (one->role & (ROLE_PLUGIN_OPTION | ROLE_LTO_OPTION) && one->value && is_level(one->value))
            level = one->value;
    return level;
}

/* As `-mllvm -inline-threshold=9` is. */
static bool is_for_llvm(const struct link_argument *one) {
    return one->role == ROLE_LTO_OPTION && one->value && one->value[0] == '-';
}

void add_compiler_options(struct command *command, const struct link_arguments *arguments) {
    command_addf(command, "-%s", find_level(arguments));
    if (arguments->embeds_ir)
        command_add(command, "-fthaw-ir");
    FOR_EACH (const struct link_argument, one, &arguments->list) {
        if (is_for_llvm(one)) {
            command_add(command, "-mllvm");
            command_add(command, one->value);
        }
    }
}

/* Autoconf's tests take any text on standard error for a failure. */
static bool may_warn(const struct link_arguments *arguments) {
    return !same_text(arguments->output, "conftest");
}

static void warn_of_options(const struct link_arguments *arguments) {
    FOR_EACH (const struct link_argument, one, &arguments->list)
        if (one->role & (ROLE_PLUGIN_OPTION | ROLE_LTO_OPTION) && one->value && !is_level(one->value) &&
            !is_for_llvm(one) && !is_one_of(one->value, idle_options) && may_warn(arguments))
            fprintf(stderr,
                    "thaw-ld: warning: the -flto option %s has no effect: Thaw's back end has no such setting\n",
                    one->value);
}

static int run_merger(const struct link_arguments *arguments, const char *linker, const char *merged,
                      struct buffer *errors, int *exit_status) {
    bool is_lld = kind_of_linker(linker) == LINKER_LLD;
    struct command command = {0};
    command_add(&command, is_lld && !access(OWN_LLD, X_OK) ? OWN_LLD : linker);
    if (!is_lld) {
        command_add(&command, "-plugin");
        command_add(&command, OWN_PLUGIN);
    }
    command_add(&command, "-plugin-opt=emit-llvm");
    /* lld would write the bitcode after its optimiser. */
    if (is_lld)
        command_add_quoted(&command, "--lto-newpm-passes=no-op-module --disable-verify");
    add_arguments_for(linker, &command, arguments, ROLE_PLUGIN | ROLE_PLUGIN_OPTION | ROLE_LTO_OPTION);
    command_add(&command, "-o");
    command_add(&command, merged);
    struct buffer output = {0};
    int status = command_capture(&command, (struct streams){NULL, &output, errors}, exit_status);
    command_free(&command);
    buffer_free(&output);
    return status;
}

/* The plugin exits with success though the linker has reported these, and the real link would not meet them again. */
static bool reports_duplicates(const struct buffer *errors) {
    const char *text = errors->size ? (const char *)errors->bytes : "";
    return strstr(text, "multiple definition of") || strstr(text, "duplicate symbol");
}

/* Shows messages only for a failure, since the real link repeats any warning. */
static int merge(const struct link_arguments *arguments, const char *merged) {
    const char *linkers[LINKER_CHOICE_LIMIT + 1];
    size_t count = choose_linkers(arguments->linker, linkers);
    if (linkers[0] != arguments->linker)
        linkers[count++] = arguments->linker;
    /* The messages are searched, so they must not be translated. */
    int status = setenv("LANGUAGE", "C", true) ? fail_out_of_memory() : 0, exit_status = EXIT_FAILURE;
    struct buffer errors = {0};
    for (size_t i = 0; !status && exit_status && i < count && !reports_duplicates(&errors); i++) {
        buffer_free(&errors);
        status = run_merger(arguments, linkers[i], merged, &errors, &exit_status);
    }
    if (!status && (exit_status || reports_duplicates(&errors))) {
        if (errors.size)
            fwrite(errors.bytes, 1, errors.size, stderr);
        status = fail(THAW_ECOMPILE, "%s: its bitcode could not be merged; see the message above", arguments->output);
    }
    buffer_free(&errors);
    return status;
}

/* Lets clang build what thaw-compile has refused, and so also report what is wrong with the code itself. */
static int fall_back(const struct link_arguments *arguments, const char *merged, const char *object,
                     const char *messages) {
    static const char prefix[] = "thaw: error: ";
    struct command command = {0};
    command_add(&command, THAW_CLANG);
    command_add_quoted(&command, "-c -fPIC -o");
    command_add(&command, object);
    command_addf(&command, "-%s", find_level(arguments));
    command_add(&command, merged);
    int exit_status = 0, status = command_capture(&command, (struct streams){0}, &exit_status);
    command_free(&command);
    if (!status && exit_status)
        return fail(THAW_ECOMPILE, "%s: its bitcode could not be compiled; see the message above", arguments->output);
    const char *cause = strstr(messages, prefix);
    cause = cause ? cause + strlen(prefix) : "thaw-compile was killed";
    if (!status && may_warn(arguments))
        fprintf(stderr,
                "thaw-ld: warning: %s: its bitcode is built as native code, which is not managed by Thaw: %.*s\n",
                arguments->output, (int)strcspn(cause, "\n"), cause);
    return status;
}

static int compile(const struct link_arguments *arguments, const char *compiler, const char *merged,
                   const char *object) {
    struct command command = {0};
    command_add(&command, compiler);
    command_add(&command, "--at-link");
    command_addf(&command, "--bind=%s", arguments->shared || arguments->makes_no_module ? "separate" : "executable");
    command_addf(&command, "--source-name=%s", basename(arguments->output));
    add_compiler_options(&command, arguments);
    command_add(&command, "-o");
    command_add(&command, object);
    command_add(&command, merged);
    struct buffer messages = {0};
    int exit_status = 0, status = command_capture(&command, (struct streams){.errors = &messages}, &exit_status);
    const char *text = messages.size ? (const char *)messages.bytes : "";
    if (!status && exit_status)
        status = fall_back(arguments, merged, object, text);
    else
        fputs(text, stderr);
    command_free(&command);
    buffer_free(&messages);
    return status;
}

/* A linker that needed no bitcode has written no file, an empty one, or the finished link. */
static bool holds_bitcode(const char *path) {
    char magic[4];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t size = fread(magic, 1, sizeof magic, file);
    fclose(file);
    return bitcode_has_magic(magic, size);
}

int merge_and_compile(const struct link_arguments *arguments, const char *compiler, const char *folder,
                      const char *object) {
    char merged[PATH_MAX];
    snprintf(merged, sizeof merged, "%s/merged.bc", folder);
    int status = merge(arguments, merged);
    if (status || !holds_bitcode(merged))
        return status;
    warn_of_options(arguments);
    return compile(arguments, compiler, merged, object);
}
