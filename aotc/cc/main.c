/* thaw-cc and thaw-c++, which differ only in DRIVER_NAME and DRIVER_CLANG. */
#include "aotc/cc/driver.h"
#include "aotc/describe/headers.h"
#include "aotc/flags.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/temporary_folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* With any of these, clang makes neither an object nor a link. */
static const char questions[] =
    "-E -S -M -MM -fsyntax-only -emit-llvm -emit-ast --analyze --precompile -### --version "
    "-help --help* -print-* --print-* -dumpversion -dumpfullversion -dumpmachine -dumpspecs "
    "-ccc-print-* --autocomplete=* -cc1*";

volatile sig_atomic_t interruption;

struct invocation {
    struct command words; /* the user's, with response files expanded */
    bool is_question, is_verbose, asks_for_link_time, needs_link_time, wants_database, embeds_ir;
};

/* gcc takes a number of jobs there, and clang does not. */
static bool is_lto_with_jobs(const char *word) {
    const char *jobs = starts_with(word, "-flto=") ? word + strlen("-flto=") : "";
    return *jobs && !jobs[strspn(jobs, "0123456789")];
}

static int read_invocation(char **arguments, struct invocation *out) {
    int status = 0;
    struct command given = {0};
    for (; !status && *arguments; arguments++)
        status = command_add_expanded(&given, *arguments);
    command_add(&out->words, DRIVER_CLANG);
    for (size_t i = 0; i < command_count(&given); i++) {
        const char *word = command_word(&given, i);
        if (is_one_of(word, "-fthaw-ir -fno-thaw-ir"))
            out->embeds_ir = same_text(word, "-fthaw-ir");
        else
            command_add(&out->words, is_lto_with_jobs(word) ? "-flto" : word);
    }
    command_free(&given);
    for (size_t i = 1; i < command_count(&out->words); i++) {
        const char *word = command_word(&out->words, i);
        out->is_question |= is_one_of(word, questions);
        out->is_verbose |= is_one_of(word, "-v --verbose");
        if (is_one_of(word, "-flto -flto=* -fno-lto"))
            out->asks_for_link_time = !same_text(word, "-fno-lto");
        out->needs_link_time |= starts_with(word, "-fsanitize=") && strstr(word, "cfi");
        out->wants_database |= starts_with(word, "-MJ");
        i += flag_takes_value(word);
    }
    return status;
}

static int run_clang(const struct driver *driver, struct invocation *invocation) {
    int exit_status;
    return command_capture(&invocation->words, (struct streams){0}, &exit_status) ? report_error(driver) : exit_status;
}

/* ccache preprocesses a source into a temporary file of this name, and looks an object up by that text. */
static bool is_asked_by_ccache(const struct invocation *invocation) {
    return find_word(&invocation->words, "-E") && strstr(basename(value_of(&invocation->words, "-o")), "cpp_stdout");
}

/* An object has the checksums of its headers, so the text must change with them. Otherwise a file that does not use the
 * changed part of a header would get its old object back, which a patch takes for one that was not rebuilt. */
static int preprocess_for_ccache(const struct driver *driver, struct invocation *invocation) {
    struct command *words = &invocation->words;
    struct buffer headers = {0};
    int exit_status = EXIT_FAILURE;
    int status = capture_with_headers(words, command_word(words, command_count(words) - 1), (struct streams){0},
                                      &exit_status, &headers, &(bool){false});
    char comment[64];
    snprintf(comment, sizeof comment, "/* headers: %" PRIx64 " */\n", hash_bytes(0, headers.bytes, headers.size));
    if (!status && headers.size)
        status = file_append(value_of(words, "-o"), comment, strlen(comment));
    buffer_free(&headers);
    return status ? report_error(driver) : exit_status;
}

/* clang cannot see the terminal, since its standard error is captured. A flag of the user's comes later, and wins. */
static bool wants_colour(void) {
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    return isatty(STDERR_FILENO) && terminal && !same_text(terminal, "dumb") && !(refusal && *refusal);
}

/* Leaves `steps` empty if clang has none, or objects to the command line. */
static int ask_for_plan(const struct driver *driver, const struct invocation *invocation, struct buffer *steps,
                        struct buffer *messages) {
    struct command command = {0};
    command_add(&command, DRIVER_CLANG);
    command_add(&command, "-###");
    if (wants_colour())
        command_add(&command, "-fcolor-diagnostics");
    for (size_t i = 1; i < command_count(&invocation->words); i++) {
        const char *word = command_word(&invocation->words, i);
        if (driver->lto == LTO_WANTED && same_text(word, "-flto=thin"))
            command_add(&command, "-flto"); /* since the link merges all the files */
        else if (driver->lto != LTO_DROPPED || !is_one_of(word, LINK_TIME_FLAGS))
            command_add(&command, word);
        if (flag_takes_value(word) && ++i < command_count(&invocation->words))
            command_add(&command, command_word(&invocation->words, i));
    }
    struct buffer text = {0};
    int exit_status = 0, status = command_capture(&command, (struct streams){.errors = &text}, &exit_status);
    if (!status && !exit_status && text.size)
        read_plan((const char *)text.bytes, driver->verbose, steps, messages);
    command_free(&command);
    buffer_free(&text);
    return steps->failed ? fail_out_of_memory() : status;
}

static void free_steps(struct buffer *steps) {
    FOR_EACH (struct command, step, steps)
        command_free(step);
    buffer_free(steps);
}

static bool needs_native_code(const struct buffer *steps) {
    FOR_EACH (const struct command, step, steps)
        if (find_word(step, "-cc1") == 1 && find_conflict(step))
            return true;
    return false;
}

/* Bitcode would be managed after the link, so code that must stay native is planned again without -flto. */
static int make_plan(struct driver *driver, const struct invocation *invocation, struct buffer *steps) {
    struct buffer messages = {0};
    int status = ask_for_plan(driver, invocation, steps, &messages);
    if (!status && driver->lto == LTO_WANTED && needs_native_code(steps)) {
        free_steps(steps);
        buffer_free(&messages);
        driver->lto = LTO_DROPPED;
        status = ask_for_plan(driver, invocation, steps, &messages);
    }
    if (steps->size && messages.size)
        fputs((const char *)messages.bytes, stderr);
    buffer_free(&messages);
    return status;
}

/* Like clang, goes on to other sources after one has failed, but not to steps that need its object. */
static int run_steps(struct driver *driver, struct command *steps, size_t count) {
    int exit_status = EXIT_SUCCESS;
    for (size_t i = 0; i < count && !interruption; i++) {
        bool reads_source = find_word(&steps[i], "-cc1 -cc1as") == 1 &&
                            !starts_with(command_word(&steps[i], command_count(&steps[i]) - 1), driver->folder);
        if (!exit_status || reads_source)
            exit_status |= run_step(driver, &steps[i]);
    }
    return exit_status;
}

/* Only a real run of clang writes the entry for a compilation database. The steps then replace what else it wrote. */
static int write_database(struct invocation *invocation) {
    struct buffer nothing = {0}, ignored = {0};
    int exit_status;
    int status = command_capture(&invocation->words, (struct streams){&nothing, &ignored, &ignored}, &exit_status);
    buffer_free(&ignored);
    return status;
}

static int build(struct driver *driver, struct invocation *invocation) {
    struct buffer steps = {0};
    int status = make_plan(driver, invocation, &steps), exit_status;
    size_t count = BUFFER_COUNT(&steps, struct command);
    if (!status && count && invocation->wants_database)
        status = write_database(invocation);
    if (status)
        exit_status = report_error(driver);
    else if (!count)
        exit_status = interruption ? EXIT_FAILURE : run_clang(driver, invocation);
    else
        exit_status = run_steps(driver, BUFFER_ITEMS(&steps, struct command), count);
    free_steps(&steps);
    return exit_status;
}

/* The plan names temporary files that do not exist yet, so they must lie where nobody else can make them. */
static int create_folder(struct driver *driver) {
    int status = folder_create("thaw-cc", &driver->folder);
    return !status && setenv("TMPDIR", driver->folder, true) ? fail_out_of_memory() : status;
}

static void note_interruption(int number) {
    interruption = number;
    command_interrupt(number); // NOLINT(bugprone-signal-handler): it only calls kill()
}

/* Passes these signals on to the running step, and exits only after the temporary folder has been removed. */
static void defer_interruptions(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], note_interruption) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

int main(int argc, char **argv) {
    (void)argc;
    struct driver driver = {.name = DRIVER_NAME};
    struct invocation invocation = {0};
    signal(SIGCHLD, SIG_DFL);
    int status = read_invocation(argv + 1, &invocation);
    if (!status && !(driver.words = command_words(&invocation.words)))
        status = fail_out_of_memory();
    driver.verbose = invocation.is_verbose;
    driver.lto = !invocation.asks_for_link_time ? LTO_UNWANTED : invocation.needs_link_time ? LTO_BY_CLANG : LTO_WANTED;
    driver.embeds_ir = invocation.embeds_ir;
    if (!status && !invocation.is_question) {
        defer_interruptions();
        status = create_folder(&driver);
    }
    int exit_status = status                            ? report_error(&driver)
                      : is_asked_by_ccache(&invocation) ? preprocess_for_ccache(&driver, &invocation)
                      : invocation.is_question          ? run_clang(&driver, &invocation)
                                                        : build(&driver, &invocation);
    folder_remove(driver.folder);
    buffer_free(&driver.standard_input);
    command_free(&invocation.words);
    if (interruption) {
        signal(interruption, SIG_DFL);
        raise(interruption);
    }
    return exit_status;
}
