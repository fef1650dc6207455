/* Runs clang as a front end only. */
#include "aotc/compile.h"
#include "aotc/describe/borrowed_debug_info.h"
#include "base/command.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "format/flags.h"

#include <sys/stat.h>
#include <unistd.h>

static void build_command(const struct compile_input *source, enum optimisation optimisation, const char *const *flags,
                          bool lends_types, struct command *command) {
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
    command_add(command, source->bytes ? "-" : source->name);
}

/* Adds a #line, so that diagnostics and __FILE__ have the name although clang reads standard input. */
static void write_named(const struct compile_input *source, struct buffer *out) {
    buffer_printf(out, "#line 1 \"");
    for (const unsigned char *at = (const unsigned char *)source->name; *at; at++)
        buffer_printf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\%03o" : "%c", *at);
    buffer_printf(out, "\"\n");
    size_t skip = byte_order_mark_size(source->bytes, source->size);
    buffer_append(out, (const char *)source->bytes + skip, source->size - skip);
}

int compile_source(const struct compile_input *source, enum optimisation optimisation, const char *const *flags,
                   bool lends_types, struct buffer *diagnostics, struct buffer *bitcode) {
    struct buffer text = {0};
    struct command command = {0};
    struct stat file;
    int status = 0, exit_status = 0;
    if (source->bytes)
        write_named(source, &text);
    else if (access(source->name, R_OK) || (!stat(source->name, &file) && S_ISDIR(file.st_mode)))
        status = file_read(source->name, &text); /* for its message */
    build_command(source, optimisation, flags, lends_types, &command);
    if (!status && text.failed)
        status = fail_out_of_memory();
    if (!status)
        status = command_capture(&command, (struct streams){source->bytes ? &text : NULL, bitcode, diagnostics},
                                 &exit_status);
    if (!status && exit_status)
        status = fail(THAW_ECOMPILE, "%s: clang could not compile it; fix what it reported", source->name);
    command_free(&command);
    buffer_free(&text);
    return status;
}
