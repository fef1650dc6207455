/*
 * A `syscall` instruction passes own_file.c by, and would find `thaw` at /proc/self/exe. So a program is refused if it
 * both has such an instruction and names that link. None of these does anything for a link that is no program.
 */
#ifndef THAW_LOADER_PROGRAM_RAW_CALLS_H
#define THAW_LOADER_PROGRAM_RAW_CALLS_H

#include "loader/link/link.h"

/* Looks at all but the bodies, which pass through memory later, one section at a time. */
void raw_calls_scan_sections(struct link *link);
void raw_calls_scan_code(struct link *link, const uint8_t *code, size_t size);
int raw_calls_check(const struct link *link);

#endif
