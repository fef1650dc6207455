/*
 * Corrects debug information for bodies that have moved: in a copy for a debugger, or in a file that is being packed.
 * Addresses have a fixed size, so they are changed in place, and all else stays as the compiler wrote it. For versions
 * 2 to 5 of DWARF.
 */
#ifndef THAW_FORMAT_DWARF_MOVES_H
#define THAW_FORMAT_DWARF_MOVES_H

#include "base/buffer.h"
#include "format/dwarf.h"

/* Starts as {0}. */
struct dwarf {
    struct buffer sections[DWARF_SECTION_COUNT];
};

/* A body's `home` is where the debug information has it start, and `address` is where it starts now. */
struct move {
    uint64_t home, size, address;
};

void moves_sort(struct buffer *moves);

/* The sorted move whose home holds the address, or else ends at it, as after a final call. NULL if there is none. */
const struct move *move_at(const struct buffer *moves, uint64_t address);

struct relocation_plan {
    struct buffer moves;             /* of struct move */
    uint64_t homes_start, homes_end; /* a body between these that has no move is not resident */
    uint64_t bias;                   /* is added to any other address */
    /* The debugger has the original too, and so needs neither the units without a move nor thread-local variables,
     * which it can only find in a file that ld.so knows. */
    bool is_duplicate;
};

/* Sorts the moves. What it cannot understand it leaves out. False if memory ran out. */
bool dwarf_relocate(struct dwarf *dwarf, struct relocation_plan *plan);

/* Corrects the contents of .debug_aranges. The moves are sorted. */
void dwarf_relocate_aranges(struct buffer *section, const struct relocation_plan *plan);

void dwarf_free(struct dwarf *dwarf);

#endif
