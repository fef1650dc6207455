/* `thaw compile`: source and IR to one object. thaw-cc and thaw-ld run it too, on one file of bitcode. */
#include "aotc/compile.h"
#include "aotc/flags.h"
#include "base/command.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "format/slim_object.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: thaw compile [clang flags] FILE... [-o OUT.o]\n"
    "\n"
    "Compiles C, C++, LLVM IR and bitcode files to one object for `thaw run` or thaw_load().\n"
    "\n"
    "  -o FILE             the object; by default the first input's name, with .o\n"
    "  -O0 to -O3, -Os, -Oz  optimise; without one, source gets -O0 and IR is taken as it is\n"
    "  -march=CPU          the CPU to compile for, or `native`\n"
    "  -fthaw-ir           embed compressed IR, from which THAW_TIER=1 recompiles hot methods\n"
    "  -x c|c++|ir         the language of the files that follow; `-` is standard input\n"
    "  --bind=HOW          local: nothing overrides the strong definitions (the default)\n"
    "                      separate: symbols bind as the IR says, as in one file of a larger link\n"
    "                      executable: the same, for IR that is not position-independent\n"
    "\n"
    "Other flags, such as -g, -D, -I and -std=, go to clang, and so are for source only.\n"
    "\n"
    "Example: thaw compile -O2 -g main.c parser.cpp kernel.ll -o app.o\n";

#define PREFIX_MAPS "-ffile-prefix-map=* -fdebug-prefix-map=*"

struct file {
    const char *name, *language; /* that of -x, or NULL */
    struct buffer ir;
};

struct invocation {
    struct command words;
    struct buffer files, clang_flags; /* of struct file, and of borrowed words */
    const char *output, *language, *source_name;
    char *default_output;
    struct compile_options options;
    bool help;
    bool wants_dependencies, names_dependency_file, names_dependency_target;
};

static void pass_on(struct buffer *flags, const char *word) {
    buffer_append(flags, &word, sizeof word);
}

static int read_binding(const char *name, enum binding *out) {
    static const char *const names[] = {
        [BIND_LOCALLY] = "local", [BIND_SEPARATELY] = "separate", [BIND_EXECUTABLE] = "executable"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (same_text(name, names[i])) {
            *out = (enum binding)i;
            return 0;
        }
    }
    return fail(THAW_EINVAL, "--bind=%s: unknown; say local, separate or executable", name);
}

/* `value` is the next word if the flag takes one, and otherwise NULL. */
static int read_word(struct invocation *invocation, const char *word, const char *value) {
    if (word[0] != '-' || !word[1]) {
        buffer_append(&invocation->files, &(struct file){.name = word, .language = invocation->language},
                      sizeof(struct file));
    } else if (starts_with(word, "-o")) {
        invocation->output = value ? value : word + 2;
    } else if (starts_with(word, "-x")) {
        invocation->language = same_text(value ? value : word + 2, "none") ? NULL : value ? value : word + 2;
    } else if (starts_with(word, "--bind=")) {
        return read_binding(word + strlen("--bind="), &invocation->options.binding);
    } else if (starts_with(word, "--source-name=")) {
        invocation->source_name = word + strlen("--source-name=");
    } else if (is_one_of(word, "--before-link --at-link")) {
        invocation->options.link_time = same_text(word, "--at-link") ? AT_LINK : BEFORE_LINK;
    } else if (value && same_text(word, "-mllvm")) {
        return compiler_add_llvm_option(value);
    } else if (asks_for_help(word)) {
        invocation->help = true;
    } else {
        invocation->wants_dependencies |= is_one_of(word, "-MD -MMD");
        invocation->names_dependency_file |= starts_with(word, "-MF");
        invocation->names_dependency_target |= is_one_of(word, "-MT* -MQ*");
        read_flag(word, value, &invocation->options, &invocation->clang_flags);
    }
    return 0;
}

/* The name without its folder if `in_place` is false, and with another suffix. NULL if there is no memory. */
static char *with_suffix(const char *path, bool in_place, const char *suffix) {
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path, *dot = strrchr(base, '.');
    const char *start = in_place ? path : base, *end = dot ? dot : base + strlen(base);
    char *name;
    return asprintf(&name, "%.*s%s", (int)(end - start), start, suffix) < 0 ? NULL : name;
}

static int check_output(const struct invocation *invocation) {
    struct stat output, input;
    if (stat(invocation->output, &output) || !S_ISREG(output.st_mode))
        return 0;
    FOR_EACH (const struct file, file, &invocation->files)
        if (!stat(file->name, &input) && input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return fail(THAW_EINVAL, "%s: is an input, and would be overwritten; name another file with -o",
                        file->name);
    return 0;
}

static int read_invocation(char **arguments, struct invocation *invocation) {
    int status = 0;
    for (; !status && *arguments; arguments++)
        status = command_add_expanded(&invocation->words, *arguments);
    for (size_t i = 0; !status && i < command_count(&invocation->words); i++) {
        const char *word = command_word(&invocation->words, i);
        if (flag_takes_value(word) && ++i == command_count(&invocation->words))
            return fail(THAW_EINVAL, "%s: needs a value after it", word);
        status = read_word(invocation, word, flag_takes_value(word) ? command_word(&invocation->words, i) : NULL);
    }
    if (status || invocation->help)
        return status;
    if (invocation->files.failed || invocation->clang_flags.failed)
        return fail_out_of_memory();
    if (!invocation->files.size)
        return fail(THAW_EINVAL, "no input files");
    if (!invocation->output)
        invocation->output = invocation->default_output =
            with_suffix(BUFFER_ITEMS(&invocation->files, struct file)->name, false, ".o");
    return invocation->output ? check_output(invocation) : fail_out_of_memory();
}

static int read_file(const char *name, struct buffer *out) {
    return same_text(name, "-") ? file_read_descriptor("standard input", STDIN_FILENO, out) : file_read(name, out);
}

static bool is_source(const struct file *file) {
    return input_kind_of(file->name, file->language) & INPUT_SOURCE;
}

static int translate(const struct invocation *invocation, struct file *file) {
    struct buffer flags = {0}, text = {0};
    buffer_append(&flags, invocation->clang_flags.bytes, invocation->clang_flags.size);
    if (file->language) {
        pass_on(&flags, "-x");
        pass_on(&flags, file->language);
    }
    /* clang would name these after its own output, which is a pipe. */
    char *dependencies = with_suffix(invocation->output, true, ".d");
    if (invocation->wants_dependencies && !invocation->names_dependency_file) {
        pass_on(&flags, "-MF");
        pass_on(&flags, dependencies);
    }
    if (invocation->wants_dependencies && !invocation->names_dependency_target) {
        pass_on(&flags, "-MQ");
        pass_on(&flags, invocation->output);
    }
    pass_on(&flags, NULL);
    int status = flags.failed || !dependencies ? fail_out_of_memory() : 0;
    if (!status && same_text(file->name, "-"))
        status = read_file("-", &text);
    struct compile_input source = {text.bytes ? "<stdin>" : file->name, text.bytes, text.size};
    if (!status)
        status = compile_source(&source, invocation->options.optimisation, BUFFER_ITEMS(&flags, const char *), true,
                                NULL, &file->ir);
    free(dependencies);
    buffer_free(&flags);
    buffer_free(&text);
    return status;
}

/* With IR alone, clang would never see a mistyped flag or CPU, and it can suggest the right one. */
static int show_flags_to_clang(const struct invocation *invocation) {
    struct command command = {0};
    command_add(&command, THAW_CLANG);
    command_add_quoted(&command, "-fsyntax-only -Qunused-arguments -xc /dev/null");
    FOR_EACH (const char *, flag, &invocation->clang_flags)
        if (!is_one_of(*flag, "-std=* -MD -MMD"))
            command_add(&command, *flag);
    int exit_status = 0, status = command_capture(&command, (struct streams){0}, &exit_status);
    command_free(&command);
    return exit_status ? fail(THAW_EINVAL, "clang refuses a flag; fix what it reported") : status;
}

/* thaw-cc gives some of these with each file, and must not pay for a run of clang. */
static bool may_be_mistyped(const struct invocation *invocation) {
    FOR_EACH (const char *, flag, &invocation->clang_flags)
        if (!is_one_of(*flag, "-c -fvectorize -fno-vectorize -fslp-vectorize -fno-slp-vectorize -funroll-loops "
                              "-fno-unroll-loops -fdata-sections " PREFIX_MAPS))
            return true;
    return false;
}

/* Checks the flags against the kinds of input, and chooses the default optimisation level, which depends on them
 * too. */
static int judge_flags(struct invocation *invocation) {
    unsigned inputs = 0;
    FOR_EACH (const struct file, file, &invocation->files)
        inputs |= input_kind_of(file->name, file->language);
    if (inputs & INPUT_SOURCE && invocation->options.optimisation == OPTIMISE_NOTHING)
        invocation->options.optimisation = OPTIMISE_O0;
    const char *const *words = command_words(&invocation->words);
    int status = words ? check_flags(TAKER_COMPILE, words, INPUT_ANY, NULL, NULL) : fail_out_of_memory();
    if (!status && inputs == INPUT_IR && may_be_mistyped(invocation))
        status = show_flags_to_clang(invocation);
    return status ? status : check_flags(TAKER_COMPILE, words, inputs, "thaw", invocation->options.warnings);
}

/* Goes on after a file that clang refuses, as clang does, so that one run shows every diagnostic. */
static int gather_inputs(struct invocation *invocation, struct compile_input *inputs, size_t count) {
    struct file *files = BUFFER_ITEMS(&invocation->files, struct file);
    int refused = 0;
    for (size_t i = 0; i < count; i++) {
        struct file *file = &files[i];
        int status = is_source(file) ? translate(invocation, file) : read_file(file->name, &file->ir);
        if (status && status != THAW_ECOMPILE)
            return status;
        refused = status ? status : refused;
        struct reader ir = unwrap_bitcode(file->ir.bytes, file->ir.size);
        inputs[i] = (struct compile_input){!i && invocation->source_name ? invocation->source_name : file->name, ir.at,
                                           reader_left(&ir)};
    }
    return refused;
}

/* Applies -ffile-prefix-map, for reproducible builds. As with clang, the last map that matches wins. */
static void map_source_name(const struct invocation *invocation, const char *name, struct buffer *out) {
    FOR_EACH (const char *, flag, &invocation->clang_flags) {
        const char *old = is_one_of(*flag, PREFIX_MAPS) ? strchr(*flag, '=') + 1 : "", *new = strchr(old, '=');
        if (new && !strncmp(name, old, (size_t)(new - old))) {
            out->size = 0;
            buffer_printf(out, "%s%s", new + 1, name + (new - old));
        }
    }
}

static void give_up(void) {
    _exit(report_failure("%s", last_failure()));
}

static int write_object(const char *path, const struct buffer *object) {
    if (!same_text(path, "-"))
        return file_write(path, 0666, object->bytes, object->size);
    if (fwrite(object->bytes, 1, object->size, stdout) != object->size || fflush(stdout))
        return fail(THAW_EIO, "standard output: cannot write it: %m; write to a file");
    return 0;
}

static int compile_files(struct invocation *invocation) {
    size_t count = BUFFER_COUNT(&invocation->files, struct file);
    struct compile_input *inputs = calloc(count, sizeof *inputs);
    struct compiler *compiler = NULL;
    struct buffer object = {0}, warnings = {0}, source = {0};
    invocation->options.warnings = &warnings;
    invocation->options.takes_fingerprints = !invocation->options.link_time; /* since merged code cannot be patched */
    compiler_on_fatal_error(give_up);
    int status = inputs ? judge_flags(invocation) : fail_out_of_memory();
    if (!status)
        status = gather_inputs(invocation, inputs, count);
    if (!status)
        map_source_name(invocation, inputs->name, &source);
    invocation->options.source = (const char *)source.bytes;
    if (!status && source.failed)
        status = fail_out_of_memory();
    if (!status)
        status = compiler_create(&compiler);
    if (!status)
        status = compiler_run(compiler, inputs, count, &invocation->options, &object);
    invocation->options.warnings = NULL;
    if (warnings.size)
        fputs((const char *)warnings.bytes, stderr);
    if (!status)
        status = write_object(invocation->output, &object);
    compiler_destroy(compiler);
    buffer_free(&object);
    buffer_free(&warnings);
    buffer_free(&source);
    free(inputs);
    return status;
}

static void free_invocation(struct invocation *invocation) {
    FOR_EACH (struct file, file, &invocation->files)
        buffer_free(&file->ir);
    buffer_free(&invocation->files);
    buffer_free(&invocation->clang_flags);
    command_free(&invocation->words);
    free(invocation->default_output);
}

int main(int argc, char **argv) {
    (void)argc;
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and its temporary file is removed */
    struct invocation invocation = {0};
    int status = read_invocation(argv + 1, &invocation);
    bool help = !status && invocation.help;
    if (help)
        fputs(usage, stdout);
    else if (!status)
        status = compile_files(&invocation);
    free_invocation(&invocation);
    if (status == THAW_EINVAL)
        return report_misuse("compile", "%s", last_failure());
    if (status)
        return report_failure("%s", last_failure());
    return help ? finish_output() : EXIT_SUCCESS;
}
