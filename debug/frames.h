/*
 * Unwind records for tools. In a process, a body's FDE lies behind its code and its CIE far away, where only the search
 * table leads; tools want an .eh_frame section. So each FDE is copied with a CIE of its own, and without what only
 * exceptions need. The Linux Standard Base describes the records. Freestanding.
 */
#ifndef THAW_DEBUG_FRAMES_H
#define THAW_DEBUG_FRAMES_H

#include "debug/inferior.h"

/* The size of the pair of records, a multiple of 4; 0 if the function has none that makes sense. */
size_t frames_size(const struct inferior *inferior, const struct function *function);

/* Writes frames_size() bytes, which tools will take to lie at `address`. Returns the offset of the FDE in them. */
size_t frames_copy(const struct inferior *inferior, const struct function *function, uint8_t *to, uint64_t address);

#endif
