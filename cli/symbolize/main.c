/* thaw symbolize: names and lines for a core file or a running process. A program of its own, since it needs libdw. */
#include "base/arguments.h"
#include "base/error.h"
#include "cli/show.h"
#include "cli/symbolize/symbolizer.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAME_LIMIT = 1024 };

static const char help[] =
    "Usage: thaw symbolize [OPTION...] CORE\n"
    "       thaw symbolize [OPTION...] CORE|PID ADDRESS...\n\n"
    "Prints the stack of each thread in a core file, or says what lies at hexadecimal addresses in\n"
    "a core file or a running process: the function, the line and the calls that were inlined.\n"
    "It follows code that Thaw has moved or compiled. The process needs no variable, and goes on running.\n\n"
    "  --file=FILE         Take an executable or a library from here, if it has moved. May be repeated\n"
    "  --debug-dir=FOLDER  Look here for debug files, as in /usr/lib/debug. May be repeated\n"
    "  --returns           Take the addresses for return addresses, and give the lines of their calls\n\n"
    "Examples:\n"
    "  thaw symbolize core\n"
    "  thaw symbolize --returns $(pidof server) 0x55d0c2a41f3b 0x55d0c2a40a12";

struct printer {
    struct symbolizer symbolizer;
    unsigned frame_count;
    bool has_unusable_file, has_noted_reuse;
};

/* ---- What is missing ---- */

static void explain_binary(struct printer *printer, const struct location *location) {
    struct binary *binary = location->binary;
    if (!binary || binary->is_reported || (binary->file && !location->lacks_debug_file))
        return;
    binary->is_reported = true;
    struct buffer path = {0}, id = {0};
    show_name(&path, binary->path);
    binary_show_build_id(binary, &id);
    printer->has_unusable_file |= !binary->file;
    if (binary->file)
        fprintf(stderr, "thaw: warning: %s: no debug file has its build ID (%s); install one, or give --debug-dir\n",
                shown(&path), shown(&id));
    else
        report_failure("%s: %s the build that ran (build ID %s); give that file with --file", shown(&path),
                       binary->has_other_build ? "this is not" : "cannot read", shown(&id));
    buffer_free(&path);
    buffer_free(&id);
}

static void explain_reuse(struct printer *printer, const struct location *location) {
    if (!location->zone || !location->zone->has_freed_code || printer->has_noted_reuse)
        return;
    printer->has_noted_reuse = true;
    fputs("thaw: warning: code has been evicted, so an address from earlier may have been another method's\n", stderr);
}

/* ---- Printing ---- */

/* A native symbol's name may end in its version. */
static void show_function(struct buffer *out, const char *name) {
    char *bare = name ? strndup(name, strcspn(name, "@")) : NULL;
    show_symbol(out, bare ? bare : "??");
    free(bare);
}

static void show_source(struct buffer *out, const struct source_place *place) {
    if (!place->file || !place->line)
        return;
    buffer_printf(out, " at ");
    if (*place->file != '/' && place->folder && *place->folder == '/') {
        show_name(out, place->folder);
        buffer_printf(out, "/");
    }
    show_name(out, place->file);
    buffer_printf(out, ":%u", place->line);
}

/* Prints a line for each inlined call, and one for the function. */
static void print_location(const char *prefix, uintptr_t address, const struct location *location) {
    const struct source_place *places = BUFFER_ITEMS(&location->places, struct source_place);
    size_t count = BUFFER_COUNT(&location->places, struct source_place);
    struct buffer text = {0};
    for (size_t i = count; i-- > 1;) {
        buffer_printf(&text, "%s0x%016lx ", prefix, address);
        show_function(&text, places[i].function);
        show_source(&text, &places[i]);
        buffer_printf(&text, " (inlined)\n");
    }
    buffer_printf(&text, "%s0x%016lx ", prefix, address);
    show_function(&text, location->symbol ? location->symbol : count ? places->function : NULL);
    if (location->symbol)
        buffer_printf(&text, "+0x%lx", address - location->start);
    if (count)
        show_source(&text, places);
    if (location->binary) {
        buffer_printf(&text, " in ");
        show_name(&text, basename(location->binary->path));
    }
    printf("%s%s\n", shown(&text), location->is_stub ? " (stub)" : "");
    buffer_free(&text);
}

static void print_addresses(struct printer *printer, char **words, bool are_returns) {
    for (; *words; words++) {
        uintptr_t address = strtoul(*words, NULL, 16);
        struct location location = locate(&printer->symbolizer, address - are_returns);
        explain_binary(printer, &location);
        explain_reuse(printer, &location);
        print_location("", address, &location);
        buffer_free(&location.places);
    }
}

static int print_frame(Dwfl_Frame *frame, void *user) {
    struct printer *printer = user;
    Dwarf_Addr address;
    bool is_activation;
    if (printer->frame_count == FRAME_LIMIT)
        puts("(and more)");
    if (printer->frame_count == FRAME_LIMIT || !dwfl_frame_pc(frame, &address, &is_activation))
        return DWARF_CB_ABORT;
    char prefix[16];
    snprintf(prefix, sizeof prefix, "#%-3u ", printer->frame_count++);
    struct location location = locate(&printer->symbolizer, address - !is_activation);
    explain_binary(printer, &location);
    print_location(prefix, address, &location);
    buffer_free(&location.places);
    /* Without the file's unwind records, libdwfl would guess at the callers. */
    return location.binary && !location.binary->file ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static int print_thread(Dwfl_Thread *thread, void *user) {
    struct printer *printer = user;
    int signal = printer->symbolizer.target.signal;
    bool is_first = !printer->frame_count;
    printf("%sThread %d", is_first ? "" : "\n", dwfl_thread_tid(thread));
    if (is_first && sigabbrev_np(signal))
        printf(", which got SIG%s", sigabbrev_np(signal));
    puts(":");
    printer->frame_count = 0;
    dwfl_thread_getframes(thread, print_frame, printer);
    return DWARF_CB_OK;
}

static int print_stacks(struct printer *printer) {
    const struct symbolizer *symbolizer = &printer->symbolizer;
    if (dwfl_core_file_attach(symbolizer->dwfl, symbolizer->target.core) < 0 ||
        dwfl_getthreads(symbolizer->dwfl, print_thread, printer))
        return fail(THAW_EFORMAT, "%s: cannot read its threads: %s; it may be damaged", symbolizer->target.name,
                    dwfl_errmsg(-1));
    return 0;
}

/* ---- The command line ---- */

static int add_file(const char *path, void *files) {
    buffer_append(files, &path, sizeof path);
    return 0;
}

/* libdwfl takes a relative folder to lie beside each binary, and parts folders by colons. */
static int add_debug_folder(const char *path, void *folders) {
    char *absolute = realpath(path, NULL);
    int status = !absolute               ? report_failure("%s: cannot read it: %s", path, strerror(errno))
                 : strchr(absolute, ':') ? report_failure("%s: its path has a colon; rename it", path)
                                         : 0;
    if (!status)
        buffer_printf(folders, "%s:", absolute);
    free(absolute);
    return status;
}

static int check_operands(char **operands) {
    if (!*operands)
        return report_misuse("symbolize", "name a core file, or a process and addresses");
    if (!operands[1] && is_process_id(*operands))
        return report_misuse("symbolize", "give addresses after a process id; for a core file, write ./%s", *operands);
    for (char **word = operands + 1, *end; *word; word++) {
        errno = 0;
        strtoul(*word, &end, 16);
        if (!isxdigit((unsigned char)**word) || *end || errno)
            return report_misuse("symbolize", "'%s' is not a hexadecimal address; a program's file goes after --file",
                                 *word);
    }
    return 0;
}

static int symbolize(char **operands, const struct search_paths *paths, bool are_returns) {
    struct printer printer = {0};
    int status = symbolizer_open(*operands, paths, &printer.symbolizer);
    if (printer.symbolizer.target.is_truncated && !status)
        fprintf(stderr, "thaw: warning: %s: it is cut short, so names and frames may be missing\n", *operands);
    if (!status && operands[1])
        print_addresses(&printer, operands + 1, are_returns);
    else if (!status)
        status = print_stacks(&printer);
    symbolizer_close(&printer.symbolizer);
    if (!status)
        return finish_output() || printer.has_unusable_file;
    struct buffer message = {0};
    show_name(&message, last_failure());
    status = report_failure("%s", shown(&message));
    buffer_free(&message);
    return status;
}

int main(int argc, char **argv) {
    (void)argc;
    struct search_paths paths = {0};
    bool are_returns = false;
    const struct verb_option options[] = {
        {.name = "--file", .target = &paths.files, .read = add_file, .needs = "a file"},
        {.name = "--debug-dir", .target = &paths.debug_folders, .read = add_debug_folder, .needs = "a folder"},
        {.name = "--returns", .target = &are_returns},
        HELP_OPTION};
    read_arguments((struct verb){.name = "symbolize", .help = help}, argv, options, COUNT_OF(options));
    int status = check_operands(argv + 1);
    if (!status)
        status = symbolize(argv + 1, &paths, are_returns);
    buffer_free(&paths.files);
    buffer_free(&paths.debug_folders);
    return status;
}
