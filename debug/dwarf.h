/*
 * A copy of a module's debug information, corrected for where its bodies are now. Addresses have a fixed size, so they
 * are changed in place, and all else stays as the compiler wrote it. For versions 4 and 5 of DWARF, in the 32-bit form.
 */
#ifndef THAW_DEBUG_DWARF_H
#define THAW_DEBUG_DWARF_H

#include "base/buffer.h"
#include "format/dwarf.h"
#include "pagein/sys/kernel.h"

/* Starts as {0}. */
struct dwarf {
    struct buffer sections[DWARF_SECTION_COUNT];
};

/* A body's `home` is the range that the debug information gives it, and `address` is where it starts now. */
struct move {
    struct span home;
    uint64_t address;
};

struct relocation_plan {
    struct buffer moves; /* of struct move */
    struct span homes;   /* covers every body's home; a body that has no move is not resident */
    uint64_t bias;       /* is added to any other address */
    /* The debugger has the original too, and so needs neither the units without a move nor thread-local variables,
     * which it can only find in a file that ld.so knows. */
    bool is_duplicate;
};

/* Sorts the moves. What it cannot understand it leaves out. False if memory ran out. */
bool dwarf_relocate(struct dwarf *dwarf, struct relocation_plan *plan);

void dwarf_free(struct dwarf *dwarf);

/* Reads the debug information of the linked module at `path`, or that of its separate debug file. `header` is the
 * module's in memory, to tell whether the file has been replaced; `*header_address` is where the file has it. */
struct linked_header;
bool dwarf_read_file(const char *path, const struct linked_header *header, struct dwarf *out, uint64_t *header_address);

#endif
