/*
 * Runs one step of a thaw-cc command line, for main.c. A step is one of the commands that clang's driver would run, so
 * the flags named here are those of `clang -cc1`.
 *
 * A compile step is split in two: clang makes bitcode, and thaw-compile makes the object. If a flag rules that out, or
 * thaw-compile refuses the bitcode, clang's own step runs unchanged and a warning says so. With -flto,
 * thaw-compile makes bitcode again, and the link makes the object. A link step goes to thaw-ld.
 */
#include "aotc/cc/driver.h"
#include "aotc/describe/borrowed_debug_info.h"
#include "aotc/describe/front_end.h"
#include "aotc/flags.h"
#include "base/error.h"
#include "base/file.h"
#include "format/slim_object.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* These flags make code that cannot move, or need a part of clang's code generator that the C API does not reach. */
static const char conflicting_flags[] =
    "-fsanitize=* -fsanitize-coverage-* -fmemory-profile* -mcmodel=medium -mcmodel=large -mcmodel=kernel -pg "
    "-fsplit-stack -fxray-instrument -femulated-tls -fsplit-machine-functions -fbasic-block-sections=all "
    "-fbasic-block-sections=list* -fbasic-block-address-map +retpoline-indirect-calls +lvi-cfi "
    "-mfunction-return=thunk* -fpatchable-function-entry=* -fms-hotpatch "
    "-exception-model=sjlj -fno-use-init-array -no-integrated-as -save-temps=*";

/* These add to clang's optimiser, which must then run in place of Thaw's. */
static const char optimiser_flags[] =
    "-fprofile-instrument* -fprofile-sample-use=* -fprofile-arcs -ftest-coverage -coverage-notes-file* "
    "-coverage-data-file* -fpseudo-probe-for-profiling -fdebug-info-for-profiling -fpass-plugin=* -fveclib=* "
    "-fmerge-functions -fenable-matrix -floop-interchange -fexperimental-loop-fusion -disable-llvm-passes";

/* These ask for reports that only clang's own back end writes. */
static const char report_flags[] = "-Rpass* -opt-record-file -stack-usage-file";

int report_error(const struct driver *driver) {
    fprintf(stderr, "%s: error: %s\n", driver->name, last_failure());
    return EXIT_FAILURE;
}

static int report_lack_of_memory(const struct driver *driver) {
    set_failure("out of memory");
    return report_error(driver);
}

/* Returns the exit status. */
static int run(const struct driver *driver, struct command *command, struct streams streams) {
    int exit_status = EXIT_FAILURE;
    if (interruption)
        return exit_status;
    return command_capture(command, streams, &exit_status) ? report_error(driver) : exit_status;
}

static void add_own_program(struct command *command, const char *name) {
    char *path = installed_path(name);
    command_add(command, path ? path : basename(name));
    free(path);
}

static const char *source_of(const struct command *step) {
    return command_word(step, command_count(step) - 1);
}

/* Whether the step is one of Autoconf's tests, which take any text on standard error for a failure. They get no
 * warnings: the build that follows will show them. */
static bool is_probe(const struct command *step) {
    return starts_with(value_of(step, "-main-file-name"), "conftest.") || same_text(value_of(step, "-o"), "conftest");
}

/* Warns of flags that Thaw does not honour, at most once for each command line. Only the steps that Thaw takes over
 * call this, since clang honours every flag in the others. */
static void warn_of_flags(struct driver *driver, const struct command *step) {
    struct buffer warnings = {0};
    if (!driver->has_judged_flags && !is_probe(step))
        check_flags(TAKER_CC, driver->words, INPUT_SOURCE, driver->name, &warnings);
    driver->has_judged_flags = true;
    if (warnings.size)
        fputs((const char *)warnings.bytes, stderr);
    buffer_free(&warnings);
}

static void warn_unmanaged(struct driver *driver, const struct command *step, const char *cause) {
    if (driver->warned || is_probe(step))
        return;
    driver->warned = true;
    bool loses_lto = driver->lto == LTO_WANTED || driver->lto == LTO_DROPPED;
    fprintf(stderr, "%s: warning: %s: built as native code, which is not managed by Thaw%s: %.*s\n", driver->name,
            value_of(step, "-main-file-name"), loses_lto ? ", and without -flto" : "", (int)strcspn(cause, "\n"),
            cause);
}

const char *find_conflict(const struct command *step) {
    const char *triple = value_of(step, "-triple");
    if (!starts_with(triple, "x86_64-") || !(ends_with(triple, "-linux-gnu") || ends_with(triple, "-linux")))
        return triple;
    size_t index = find_word(step, conflicting_flags);
    return index ? command_word(step, index) : NULL;
}

/* Copies the step with another output, and another action unless `action` is NULL. */
static void redirect(const struct command *step, const char *action, const char *output, struct command *out) {
    size_t output_index = find_word(step, "-o") + 1,
           action_index = action ? find_word(step, "-emit-obj -emit-llvm-bc") : 0;
    for (size_t i = 0; i < command_count(step); i++) {
        if (i && i == action_index)
            command_add_quoted(out, action);
        else
            command_add(out, i == output_index ? output : command_word(step, i));
    }
}

static bool is_for_lto(const struct command *step) {
    return find_word(step, "-flto=*");
}

/* Copies the step as it would be without -flto. */
static void leave_out_lto(const struct command *step, struct command *out) {
    for (size_t i = 0; i < command_count(step); i++) {
        const char *word = command_word(step, i);
        if (!is_one_of(word, LINK_TIME_FLAGS))
            command_add(out, same_text(word, "-emit-llvm-bc") ? "-emit-obj" : word);
    }
}

/* Passes the step's optimiser and code generator flags on to thaw-compile. */
static void add_shared_flags(const struct command *step, struct command *out) {
    command_add(out, find_word(step, "-vectorize-loops") ? "-fvectorize" : "-fno-vectorize");
    command_add(out, find_word(step, "-vectorize-slp") ? "-fslp-vectorize" : "-fno-slp-vectorize");
    for (size_t i = 1; i + 1 < command_count(step); i++) {
        const char *word = command_word(step, i);
        if (is_one_of(word, "-funroll-loops -fno-unroll-loops -fdata-sections -fdebug-prefix-map=* -mllvm"))
            command_add(out, word);
        if (same_text(word, "-mllvm"))
            command_add(out, command_word(step, ++i));
    }
}

static void build_back_end(const struct driver *driver, const struct command *step, const char *bitcode,
                           struct command *out) {
    const char *level = "-O0";
    enum optimisation optimisation = OPTIMISE_O0;
    for (size_t i = 1; i < command_count(step); i++)
        if (read_optimisation_flag(command_word(step, i), &optimisation))
            level = command_word(step, i);
    add_own_program(out, "bin/thaw-compile");
    bool is_separate = is_for_lto(step) || same_text(value_of(step, "-mrelocation-model"), "pic");
    command_addf(out, "--bind=%s", is_separate ? "separate" : "executable");
    if (is_for_lto(step))
        command_add(out, "--before-link");
    command_addf(out, "--source-name=%s", source_of(step));
    if (optimisation == OPTIMISE_O0 || !find_word(step, optimiser_flags))
        command_add(out, level);
    add_shared_flags(step, out);
    if (driver->embeds_ir)
        command_add(out, "-fthaw-ir");
    command_add(out, "-o");
    command_add(out, value_of(step, "-o"));
    command_add(out, bitcode);
}

/* Fails only if thaw-compile cannot be run, which is a broken installation and no reason to build native code. */
static int run_back_end(const struct driver *driver, const struct command *step, const char *bitcode,
                        struct buffer *messages, bool *refused) {
    struct command command = {0};
    build_back_end(driver, step, bitcode, &command);
    int exit_status = EXIT_FAILURE;
    int status = command_capture(&command, (struct streams){.errors = messages}, &exit_status);
    command_free(&command);
    *refused = exit_status;
    return status;
}

/* Makes bitcode that also describes the source's types and headers. */
static int run_for_fingerprints(const struct driver *driver, const struct command *step, struct command *command,
                                const char *bitcode, struct streams streams) {
    int exit_status = EXIT_FAILURE;
    if (interruption)
        return exit_status;
    lend_types_to_front_end(command);
    return run_describing(command, source_of(step), bitcode, streams, &exit_status) ? report_error(driver)
                                                                                    : exit_status;
}

static int run_redirected(const struct driver *driver, const struct command *step, const char *action,
                          const char *output, struct streams streams) {
    struct command command = {0};
    redirect(step, action, output, &command);
    int exit_status = action && !is_for_lto(step) ? run_for_fingerprints(driver, step, &command, output, streams)
                                                  : run(driver, &command, streams);
    command_free(&command);
    return exit_status;
}

/* Lets clang build what thaw-compile has refused. `messages` are thaw-compile's, and give the warning its cause. */
static int fall_back(struct driver *driver, struct command *step, struct streams streams,
                     const struct buffer *messages) {
    static const char prefix[] = "thaw: error: ";
    const char *cause = messages->size ? (const char *)messages->bytes : "thaw-compile was killed";
    struct command native = {0};
    leave_out_lto(step, &native);
    int exit_status = run(driver, &native, streams);
    command_free(&native);
    if (!exit_status)
        warn_unmanaged(driver, step, starts_with(cause, prefix) ? cause + strlen(prefix) : cause);
    return exit_status;
}

/*
 * Makes the step's object by way of `bitcode`. If thaw-compile prints a warning, clang compiles the source again, to
 * /dev/null: only clang can give the warning's place in the source, and apply -Werror. The first run's diagnostics are
 * therefore held back until it is known that no second run will repeat them.
 */
static int compile(struct driver *driver, struct command *step, const char *bitcode, bool *refused) {
    bool reads_input = is_one_of(source_of(step), "- /dev/stdin");
    if (reads_input && !driver->standard_input.bytes &&
        file_read_descriptor("standard input", STDIN_FILENO, &driver->standard_input))
        return report_error(driver);
    struct buffer diagnostics = {0}, messages = {0};
    struct streams plain = {.input = reads_input ? &driver->standard_input : NULL};
    const char *action = find_word(step, optimiser_flags) ? "-emit-llvm-bc -emit-llvm-uselists"
                                                          : "-emit-llvm-bc -emit-llvm-uselists -disable-llvm-passes";
    int exit_status = run_redirected(driver, step, action, bitcode, (struct streams){plain.input, NULL, &diagnostics});
    if (!exit_status && run_back_end(driver, step, bitcode, &messages, refused))
        exit_status = report_error(driver);
    else if (*refused)
        exit_status = fall_back(driver, step, plain, &messages);
    else if (!exit_status && (messages.size || find_word(step, report_flags)))
        exit_status = run_redirected(driver, step, NULL, "/dev/null", plain);
    else if (diagnostics.size)
        fwrite(diagnostics.bytes, 1, diagnostics.size, stderr);
    if (!exit_status && !*refused)
        warn_of_flags(driver, step);
    buffer_free(&diagnostics);
    buffer_free(&messages);
    return exit_status;
}

/* objcopy cannot write to a device or a pipe. */
static bool is_regular_file(const char *path) {
    struct stat file;
    return !same_text(path, "-") && !stat(path, &file) && S_ISREG(file.st_mode);
}

/* Makes the object that the step would without -flto, and adds the bitcode as a section that links leave out. */
static int compile_fat(struct driver *driver, const struct command *step, const char *bitcode) {
    const char *object = value_of(step, "-o");
    struct command native = {0}, slim = {0}, join = {0};
    char prepared[PATH_MAX];
    snprintf(prepared, sizeof prepared, "%s/prepared.bc", driver->folder);
    bool refused = false;
    leave_out_lto(step, &native);
    for (size_t i = 0, output = find_word(step, "-o"); i < command_count(step); i++) {
        if (i == output)
            command_add(&slim, "-w"); /* the first compile gives the warnings */
        command_add(&slim, i == output + 1 ? prepared : command_word(step, i));
    }
    command_add_quoted(&join, "objcopy --set-section-flags " LTO_SECTION "=exclude,readonly --add-section");
    command_addf(&join, LTO_SECTION "=%s", prepared);
    command_add(&join, "--");
    command_add(&join, object);
    bool is_whole = command_count(&native) && command_count(&slim) && !native.words.failed && !slim.words.failed;
    int exit_status = is_whole ? compile(driver, &native, bitcode, &refused) : report_lack_of_memory(driver);
    if (!exit_status && !refused && is_regular_file(object) &&
        !(exit_status = compile(driver, &slim, bitcode, &refused)) && !refused)
        exit_status = run(driver, &join, (struct streams){0});
    command_free(&native);
    command_free(&slim);
    command_free(&join);
    return exit_status;
}

static bool asks_for_bitcode(const struct driver *driver) {
    const char *const *word = driver->words;
    while (*word && !same_text(*word, "-emit-llvm"))
        word++;
    return *word;
}

static int compile_slim(struct driver *driver, struct command *step, const char *bitcode) {
    const char *object = value_of(step, "-o");
    bool refused = false;
    int exit_status = compile(driver, step, bitcode, &refused);
    if (exit_status || refused || !is_regular_file(object) || asks_for_bitcode(driver))
        return exit_status;
    struct buffer bare = {0}, wrapped = {0};
    int status = file_read(object, &bare);
    wrap_bitcode(&bare, &wrapped);
    if (!status)
        status = wrapped.failed ? fail_out_of_memory() : file_write(object, 0666, wrapped.bytes, wrapped.size);
    buffer_free(&bare);
    buffer_free(&wrapped);
    return status ? report_error(driver) : EXIT_SUCCESS;
}

static int run_front_end(struct driver *driver, struct command *step) {
    const char *conflict = find_conflict(step);
    char *text = NULL;
    int exit_status;
    bool makes_object = find_word(step, "-emit-obj") || (is_for_lto(step) && find_word(step, "-emit-llvm-bc"));
    if (!conflict && find_word(step, "-emit-pch"))
        keep_types_whole(step);
    if (step->words.failed)
        return report_lack_of_memory(driver);
    if (conflict || !makes_object || !find_word(step, "-o")) {
        exit_status = run(driver, step, (struct streams){0});
        if (!exit_status && conflict && (makes_object || find_word(step, "-S")) &&
            asprintf(&text, "it cannot be combined with %s", conflict) >= 0)
            warn_unmanaged(driver, step, text);
    } else if (asprintf(&text, "%s/unit.bc", driver->folder) >= 0) {
        /* A temporary object goes straight to the link, which takes only its bitcode. */
        if (!is_for_lto(step) || starts_with(value_of(step, "-o"), driver->folder))
            exit_status = compile(driver, step, text, &(bool){false});
        else if (find_word(step, "-ffat-lto-objects"))
            exit_status = compile_fat(driver, step, text);
        else
            exit_status = compile_slim(driver, step, text);
    } else {
        return report_lack_of_memory(driver);
    }
    free(text);
    return exit_status;
}

static int run_linker(struct driver *driver, const struct command *step) {
    struct command command = {0};
    add_own_program(&command, "bin/thaw-ld");
    command_addf(&command, "--thaw-linker=%s", command_word(step, 0));
    if (driver->lto == LTO_WANTED || driver->lto == LTO_BY_CLANG)
        command_add(&command, driver->lto == LTO_WANTED ? "--thaw-lto" : "--native-lto");
    if (driver->embeds_ir)
        command_add(&command, "--thaw-ir");
    for (size_t i = 1; i < command_count(step); i++)
        command_add(&command, command_word(step, i));
    int exit_status = run(driver, &command, (struct streams){0});
    command_free(&command);
    return exit_status;
}

/* A linker for another target must not see thaw-ld's option. */
static int run_other_tool(const struct driver *driver, const struct command *step) {
    struct command command = {0};
    for (size_t i = 0; i < command_count(step); i++)
        if (!same_text(command_word(step, i), "--no-thaw-rpath"))
            command_add(&command, command_word(step, i));
    int exit_status = run(driver, &command, (struct streams){0});
    command_free(&command);
    return exit_status;
}

/* Removes a failed step's output, as clang's driver does, so that an earlier build's cannot pass for this one's. */
static void remove_output(const struct command *step) {
    const char *path = value_of(step, "-o");
    struct stat output;
    if (!same_text(path, "-") && !lstat(path, &output) && S_ISREG(output.st_mode))
        unlink(path);
}

int run_step(struct driver *driver, struct command *step) {
    if (driver->verbose)
        print_step(step);
    bool is_front_end = find_word(step, "-cc1") == 1, is_clang = is_front_end || find_word(step, "-cc1as") == 1;
    bool is_link = !is_clang && same_text(value_of(step, "-m"), "elf_x86_64");
    int exit_status = is_front_end ? run_front_end(driver, step)
                      : is_link    ? run_linker(driver, step)
                                   : run_other_tool(driver, step);
    if (exit_status && is_clang)
        remove_output(step);
    if (exit_status && !interruption && (!is_clang || exit_status > EXIT_KILLED))
        fprintf(stderr, "%s: error: %s command failed with exit code %d (use -v to see invocation)\n", driver->name,
                is_link ? "linker" : basename(command_word(step, 0)), exit_status);
    return exit_status ? EXIT_FAILURE : EXIT_SUCCESS;
}
