/* Finds an address in DWARF, through libdw. */
#ifndef THAW_CLI_SYMBOLIZE_LINES_H
#define THAW_CLI_SYMBOLIZE_LINES_H

#include "base/buffer.h"

#include <elfutils/libdw.h>

/* The strings are the DWARF's. */
struct source_place {
    const char *function; /* NULL if it is not known */
    const char *folder;   /* of the compiler, for a relative `file`; or NULL */
    const char *file;     /* NULL if it is not known */
    unsigned line;
};

/* The address ranges of a Dwarf's units. libdw would look only in .debug_aranges, which clang leaves out. */
struct line_index {
    Dwarf *dwarf; /* NULL for none */
    struct buffer units;
};

struct line_index index_lines(Dwarf *dwarf);

/* Appends a place for the function that holds the address, and one for each call that is inlined there, outermost
 * first. Appends nothing, and returns false, if no unit holds it. */
bool find_places(const struct line_index *index, uint64_t address, struct buffer *places);

#endif
