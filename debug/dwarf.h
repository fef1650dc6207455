/* Where a linked module's debug information comes from. */
#ifndef THAW_DEBUG_DWARF_H
#define THAW_DEBUG_DWARF_H

#include "format/dwarf_moves.h"
#include "pagein/sys/kernel.h"

/* Reads the debug information of the linked module at `path`, or that of its separate debug file. `header` is the
 * module's in memory, to tell whether the file has been replaced; `*header_address` is where the file has it. */
struct linked_header;
bool dwarf_read_file(const char *path, const struct linked_header *header, struct dwarf *out, uint64_t *header_address);

#endif
