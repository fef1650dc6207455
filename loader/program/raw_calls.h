/*
 * A `syscall` instruction passes own_file.c by, and would find `thaw` at /proc/self/exe. So a program is refused if it
 * both has such an instruction and names that link.
 */
#ifndef THAW_LOADER_PROGRAM_RAW_CALLS_H
#define THAW_LOADER_PROGRAM_RAW_CALLS_H

#include "loader/link/link.h"

#define RAW_CALL_PROBLEM                                                                                               \
    "it names /proc/self/exe and has a 'syscall' instruction, for which that link would lead to thaw"

bool names_own_file(const uint8_t *bytes, size_t size);
bool makes_raw_call(const uint8_t *code, size_t size);
/* Much faster, but the instruction's two bytes also occur within others. */
bool may_make_raw_call(const uint8_t *code, size_t size);

/* These do nothing for a link that is no program. The first looks at all but the bodies, which pass through memory
 * later, one section at a time. */
void raw_calls_scan_sections(struct link *link);
void raw_calls_scan_code(struct link *link, const uint8_t *code, size_t size);
int raw_calls_check(const struct link *link);

#endif
