/* Runs clang as a front end only. */
#include "aotc/compile.h"
#include "aotc/describe/borrowed_debug_info.h"
#include "aotc/describe/front_end.h"
#include "base/command.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "format/flags.h"

#include <sys/stat.h>
#include <unistd.h>

static void build_command(const struct compile_input *source, enum optimisation optimisation, const char *const *flags,
                          bool lends_types, bool is_script, struct command *command) {
    static const char levels[] = {
        [OPTIMISE_NOTHING] = '0', [OPTIMISE_O0] = '0', [OPTIMISE_O1] = '1', [OPTIMISE_O2] = '2',
        [OPTIMISE_O3] = '3',      [OPTIMISE_OS] = 's', [OPTIMISE_OZ] = 'z'};
    static const char ours[] =
        "-fPIC -fno-lto -c -emit-llvm -Xclang -emit-llvm-uselists -Xclang -disable-llvm-passes -o -";
    command_add(command, THAW_CLANG);
    if (source->bytes)
        command_addf(command, "-x%s", source_language(source->name) ? source_language(source->name) : "c");
    const char *language = NULL;
    for (const char *const *flag = flags; flag && *flag; flag++)
        if (flag[1] && same_text(*flag, "-x"))
            language = flag[1];
    bool is_cxx = input_kind_of(source->name, language) == INPUT_CXX;
    /* One list of flags serves C and C++ files together, so a standard is given only to its own language. */
    for (; flags && *flags; flags++)
        if (!starts_with(*flags, "-std=") || is_cxx == (strstr(*flags, "++") != NULL))
            command_add(command, *flags);
    command_addf(command, "-O%c", levels[optimisation]);
    if (lends_types)
        lend_types_to_driver(command);
    command_add_quoted(command, ours);
    /* clang takes the text from standard input, and still finds headers beside the file. */
    if (is_script) {
        command_add_quoted(command, "-Xclang -remap-file -Xclang");
        command_addf(command, "%s;/proc/self/fd/0", source->name);
    }
    command_add(command, source->bytes ? "-" : source->name);
}

/* Adds a #line, so that diagnostics and __FILE__ have the name although clang reads standard input. */
static void write_named(const struct compile_input *source, struct buffer *out) {
    buffer_printf(out, "#line 1 \"");
    for (const unsigned char *at = (const unsigned char *)source->name; *at; at++)
        buffer_printf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\%03o" : "%c", *at);
    buffer_printf(out, "\"\n");
    size_t skip = byte_order_mark_size(source->bytes, source->size) + shebang_size(source->bytes, source->size);
    buffer_append(out, (const char *)source->bytes + skip, source->size - skip);
}

/* clang refuses a `#!` line. If the file has one, `text` gets the rest. A pipe can be read only once, by clang. */
static int read_if_script(const char *name, struct buffer *text) {
    struct stat file;
    if (!access(name, R_OK) && !stat(name, &file) && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode))
        return 0;
    struct buffer whole = {0};
    int status = file_read(name, &whole);
    size_t skip = status ? 0 : shebang_size(whole.bytes, whole.size);
    if (skip && strchr(name, ';'))
        status = fail(THAW_EUNSUPPORTED, "%s: clang cannot take a script with ';' in its path; rename it", name);
    else if (skip)
        buffer_append(text, whole.bytes + skip, whole.size - skip);
    buffer_free(&whole);
    return status;
}

int compile_source(const struct compile_input *source, enum optimisation optimisation, const char *const *flags,
                   bool lends_types, struct buffer *diagnostics, struct buffer *bitcode) {
    struct buffer text = {0};
    struct command command = {0};
    int status = 0, exit_status = 0;
    if (source->bytes)
        write_named(source, &text);
    else
        status = read_if_script(source->name, &text);
    build_command(source, optimisation, flags, lends_types, !source->bytes && text.bytes, &command);
    if (!status && text.failed)
        status = fail_out_of_memory();
    struct streams streams = {text.bytes ? &text : NULL, bitcode, diagnostics};
    if (!status)
        status = lends_types ? run_describing(&command, source->name, NULL, streams, &exit_status)
                             : command_capture(&command, streams, &exit_status);
    if (!status && exit_status)
        status = fail(THAW_ECOMPILE, "%s: clang could not compile it; fix what it reported", source->name);
    command_free(&command);
    buffer_free(&text);
    return status;
}
