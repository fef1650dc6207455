/* Joins a target, its files and its managed code, to say what lies at an address. */
#ifndef THAW_CLI_SYMBOLIZE_SYMBOLIZER_H
#define THAW_CLI_SYMBOLIZE_SYMBOLIZER_H

#include "cli/symbolize/binaries.h"
#include "cli/symbolize/methods.h"

struct search_paths {
    struct buffer files;         /* of const char *: more files to try for the binaries */
    struct buffer debug_folders; /* each followed by a colon */
};

struct symbolizer {
    struct target target;
    struct buffer binaries, debug_path;
    struct methods methods;
    Dwfl *dwfl; /* has a module for each binary that has a file, and for each zone */
};

/* Only one can be open. Close it also after a failure. */
int symbolizer_open(const char *target, const struct search_paths *paths, struct symbolizer *out);
void symbolizer_close(struct symbolizer *symbolizer);

struct location {
    struct binary *binary; /* NULL outside them all, as in loaded code */
    const struct zone *zone;
    const char *symbol; /* NULL if there is none */
    uintptr_t start;    /* of the symbol */
    bool is_stub, lacks_debug_file;
    struct buffer places; /* see find_places(); the caller frees it */
};

struct location locate(const struct symbolizer *symbolizer, uintptr_t address);

#endif
