/* The target's managed code, as its pager has it: stubs, mapped bodies, and all that lies in the zones. */
#ifndef THAW_CLI_SYMBOLIZE_METHODS_H
#define THAW_CLI_SYMBOLIZE_METHODS_H

#include "cli/symbolize/lines.h"
#include "debug/describe.h"

/* A table's code, or a parcel's. */
struct code_group {
    struct symbol_file symbols;
    struct buffer image; /* those as an ELF file, if they have debug information */
    Elf *elf;
    struct line_index lines;
    uintptr_t header;    /* of a linked module, whose file has the debug information; or 0 */
    struct buffer moves; /* for that, of struct moved_body, by address */
};

struct moved_body {
    struct span span;
    uintptr_t home;
};

struct named_code {
    struct span span;
    const char *name;
    bool is_stub;
    size_t group;
};

struct zone {
    struct span span;
    bool has_freed_code;
    struct buffer image; /* an ELF file of its unwind records, whose addresses count from its start */
};

/* Starts as {0}. */
struct methods {
    struct buffer groups, code, zones; /* the last two by address */
};

int read_methods(const struct inferior *inferior, struct methods *out);
void free_methods(struct methods *methods);

#endif
