/* The debug information of a piece's objects, joined and relocated. It is kept only if a debugger may want it. */
#ifndef THAW_LOADER_LINK_DWARF_H
#define THAW_LOADER_LINK_DWARF_H

#include "format/dwarf.h"

#include <stdint.h>

/* Bodies have no lasting address, so the DWARF places them from this address on, which can never be mapped. */
#define DWARF_BODIES_START (UINT64_C(1) << 60)

/* One block: the homes are followed by each section's bytes. */
struct kept_dwarf {
    uint64_t sizes[DWARF_SECTION_COUNT];
    uint64_t homes[]; /* for each method of the table, the address by which the sections know its body */
};

#endif
