/* thaw run: loads files as one module, and calls its main(). */
#include "base/arguments.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/run/arguments.h"
#include "cli/run/program.h"
#include "cli/run/words.h"
#include "format/flags.h"
#include "format/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

#define FOR_THE_PROGRAM "if it is meant for the program, put it after '--'"

#define OPTION(id, name, value, summary) {"--" name, value, summary},
static const struct {
    const char *flag, *value, *summary;
} options[] = {ALL_SETTINGS(OPTION)};

struct run {
    const char *first_file;
    const char **words; /* the rest of what the loader is to see */
    size_t word_count;
    bool lacks_main, chooses_laziness;
    int argc; /* the program's */
    char **argv;
};

static int print_run_help(void) {
    puts("Usage: thaw run [OPTION...] FILE... [-lLIBRARY...] [-- ARGUMENT...]\n"
         "       thaw run [OPTION...] [FILE...] SCRIPT [ARGUMENT...]\n\n"
         "Loads objects from 'thaw compile', archives of them and shared libraries, compiles\n"
         "bitcode, IR, C and C++ on the way, calls main() and exits with its status.\n"
         "A first FILE of - is standard input. A SCRIPT is a file that starts with a #! line.\n");
    for (size_t i = 0; i < COUNT_OF(options); i++)
        printf("  %s %-*s %s\n", options[i].flag, 22 - (int)strlen(options[i].flag), options[i].value,
               options[i].summary);
    return print_help("  -lNAME, -LFOLDER        Use a native library, as cc does\n"
                      "  -O0 to -O3, -Os, -Oz    Optimise IR and source; the default is -O2\n"
                      "  -x c|c++|ir             Give the language of the files that follow\n"
                      "  -D, -I, -std=, -f...    Compile source, as clang does\n\n"
                      "Each --option is also a variable, which it overrides: --budget is THAW_BUDGET.\n\n"
                      "Examples:\n"
                      "  thaw run hello.c\n"
                      "  thaw run --budget 320K sqlite3.o shell.bc -lm -- test.db");
}

/* Leaves `*word` at the option's last word. */
static int set_option(char ***word) {
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *flag = options[i].flag, *value;
        if (!take_option(word, flag, *options[i].value, &value))
            continue;
        if (!value && !*options[i].value)
            value = "1";
        if (!value || !*value)
            return report_misuse("run", "%s needs a value: %s", flag, options[i].value);
        return thaw_configure(flag + 2, value) ? report_misuse("run", "--%s", thaw_error()) : 0;
    }
    if (!closest_name(**word, &options[0].flag, COUNT_OF(options), sizeof *options))
        return report_misuse("run", "unknown option '%s'; " FOR_THE_PROGRAM, **word);
    return report_unknown("run", "option", **word, &options[0].flag, COUNT_OF(options), sizeof *options);
}

static int parse(char **word, struct run *run) {
    /* A load's first file takes the -x that leads its arguments. */
    run->words[run->word_count++] = "-x";
    run->words[run->word_count++] = "none";
    for (; *word; word++) {
        if (!strcmp(*word, "-")) {
            if (run->first_file)
                return report_misuse("run", "standard input must be the first file; put '-' before the others");
            run->first_file = *word;
        } else if (word[0][0] == '-' && !is_cc_flag(*word)) {
            int status = set_option(&word);
            if (status)
                return status;
        } else if (word[0][0] != '-' && !run->first_file) {
            run->first_file = *word;
        } else if (flag_takes_value(*word) && !word[1]) {
            return report_misuse("run", "%s needs a value", *word);
        } else if (!run->first_file && word[0][1] == 'x') {
            run->words[1] = word[0][2] ? *word + 2 : *++word;
        } else {
            run->words[run->word_count++] = *word;
            if (flag_takes_value(*word))
                run->words[run->word_count++] = *++word;
        }
    }
    return 0;
}

/* The loader calls this before any constructor runs. It restores the defaults for what the program loads later. */
static int check_main(void *user, thaw_module *module) {
    struct run *run = user;
    thaw_set_hooks(NULL);
    if (run->chooses_laziness)
        thaw_configure("lazy", "");
    run->lacks_main = !thaw_symbol(module, "main");
    return run->lacks_main ? THAW_ESYMBOL : 0;
}

static void print_warnings(void *user, const char *text) {
    (void)user;
    fputs(text, stderr);
}

/* Tells whether the error names a later file whose suffix is not that of code, and so may be the program's argument. */
static bool blames_an_argument(const struct run *run) {
    static const char *const suffixes[] = {".o", ".a", ".so", ".ll", ".bc", ".c", ".cc", ".cpp", ".cxx"};
    for (size_t i = 0; i < run->word_count; i++) {
        const char *word = run->words[i], *suffix = strrchr(word, '.');
        if (word[0] == '-' || strncmp(thaw_error(), word, strlen(word)) != 0 || thaw_error()[strlen(word)] != ':')
            continue;
        for (size_t j = 0; suffix && j < COUNT_OF(suffixes); j++)
            if (!strcmp(suffix, suffixes[j]))
                return false;
        return true;
    }
    return false;
}

static int load_input(const struct buffer *input, thaw_load_options options, thaw_module **module) {
    options.name = "<stdin>";
    return thaw_load_bytes(input->bytes ? input->bytes : (const uint8_t *)"", input->size, &options, module);
}

static int load(struct run *run, thaw_module **module) {
    struct buffer input = {0};
    bool reads_input = !strcmp(run->first_file, "-");
    if (reads_input && file_read_descriptor("standard input", STDIN_FILENO, &input)) {
        buffer_free(&input);
        return report_failure("%s", last_failure());
    }
    /* main() may be in an archive. */
    run->words[run->word_count] = "-umain";
    thaw_hooks hooks = {.size = sizeof hooks, .loaded = check_main, .warned = print_warnings, .user = run};
    thaw_load_options load = {.size = sizeof load, .arguments = run->words};
    load_as_program(run->argc, run->argv, &load);
    int status = thaw_set_hooks(&hooks);
    if (!status)
        status = reads_input ? load_input(&input, load, module) : thaw_load(run->first_file, &load, module);
    buffer_free(&input);
    if (!status)
        return 0;
    if (status == THAW_EINVAL)
        return report_misuse("run", "%s\nthaw: note: " FOR_THE_PROGRAM, thaw_error());
    if (run->lacks_main)
        return report_failure("%s: no file defines 'main'; add the one that does",
                              reads_input ? "<stdin>" : run->first_file);
    return report_failure("%s%s", thaw_error(), blames_an_argument(run) ? "\nthaw: note: " FOR_THE_PROGRAM : "");
}

/* Sets `*module` unless it fails, or only prints the help. */
static int prepare(const struct run_words *words, char **process_argv, struct run *run, thaw_module **module) {
    char **ours = BUFFER_ITEMS(&words->ours.words, char *);
    for (char **word = ours; *word; word++)
        if (asks_for_help(*word))
            return print_run_help();
    run->words = calloc(command_count(&words->ours) + 4, sizeof *run->words);
    const char *lazy = getenv("THAW_LAZY");
    run->chooses_laziness = (!lazy || !*lazy) && !thaw_configure("lazy", "large");
    int status = run->words ? parse(ours, run) : report_failure("out of memory");
    if (!status && run->first_file) {
        for (run->argc = 1; words->arguments[run->argc - 1];)
            run->argc++;
        run->argv = take_over_arguments(process_argv, run->argc, words->script ? words->script : run->first_file);
        status = load(run, module);
    } else if (!status) {
        status = report_misuse("run", "no file to run");
    }
    free(run->words);
    return status;
}

int verb_run(char **argv) {
    struct run_words words = divide_words(argv);
    struct run run = {0};
    thaw_module *module = NULL;
    /* The verb is the second word of the process's arguments. */
    int status =
        command_words(&words.ours) ? prepare(&words, argv - 1, &run, &module) : report_failure("out of memory");
    command_free(&words.ours);
    if (!module)
        return status;
    int (*program)(int, char **, char **) = (int (*)(int, char **, char **))thaw_symbol(module, "main");
    errno = 0;
    return program(run.argc, run.argv, environ);
}
