/*
 * The line numbers of a parcel's bodies. They lie among its constants, and each body's code ends in a trailer that
 * leads there. So they follow a body wherever it moves and last as long as it does, and only a debugger knows of them.
 */
#ifndef THAW_FORMAT_PARCEL_LINES_H
#define THAW_FORMAT_PARCEL_LINES_H

#include "format/dwarf.h"

#include <stdint.h>

/* One zlib stream of the sections follows. */
struct parcel_lines {
    uint32_t stored_size;
    uint32_t sizes[DWARF_SECTION_COUNT];
};

#define LINES_MAGIC UINT64_C(0x8d53454e494c9ecc)

struct lines_trailer {
    int32_t distance; /* from here to the parcel_lines */
    uint32_t ordinal; /* of the body in its parcel */
    uint64_t magic;
};

/* Where the sections have a body start. */
static inline uint64_t lines_home(uint32_t ordinal) {
    return ((uint64_t)ordinal + 1) << 32;
}

#endif
