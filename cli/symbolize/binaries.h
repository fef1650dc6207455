/*
 * The target's executable and libraries, and their files. A file is used only if it is the build that the target had
 * mapped, since any other would give wrong names.
 */
#ifndef THAW_CLI_SYMBOLIZE_BINARIES_H
#define THAW_CLI_SYMBOLIZE_BINARIES_H

#include "cli/symbolize/lines.h"
#include "cli/symbolize/target.h"

#include <elfutils/libdwfl.h>

struct binary {
    struct span span;   /* of all its segments */
    uintptr_t code_end; /* of the last executable one; a zone may lie above */
    uintptr_t bias;
    const char *path; /* as the target has it */
    uint8_t first_page[PAGE];

    char *file; /* NULL if no file is that build */
    int descriptor;
    Elf *elf;
    bool has_other_build; /* at its path */
    Dwfl_Module *module;
    struct line_index lines; /* once it has been asked for a line */
    bool is_reported;        /* the user has been told what it lacks */
};

/* Appends them to `out`, by address, with no files yet. */
void find_binaries(const struct target *target, struct buffer *out);

/* Takes the file at `path` for the binary's, if it is that build. */
bool binary_try_file(struct binary *binary, const struct target *target, const char *path);

/* Tries the places where the target had it. */
void binary_find_file(struct binary *binary, const struct target *target);

/* Appends its build ID in hexadecimal, or "none". */
void binary_show_build_id(const struct binary *binary, struct buffer *out);

/* Reads what the file has at an address of the target. */
bool binary_read(const struct binary *binary, uintptr_t address, void *to, size_t size);

void binary_close(struct binary *binary);

#endif
