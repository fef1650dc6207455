/*
 * Opens a zone library: one with no code, whose addresses loaded modules use. See zone.S.
 *
 * ld.so maps all of a library at once. So that the pager can unmap most of it again, the library is steered far from
 * the process's other mappings, where the kernel will put none of them in its holes.
 */
#ifndef THAW_LOADER_SPACE_ZONE_LIBRARY_H
#define THAW_LOADER_SPACE_ZONE_LIBRARY_H

#include "pagein/pager.h"

/* The plan has its reserve_size and slots_size, and gets its addresses. THAW_ELIMIT means that the process may not map
 * a library of that size. */
int zone_library_open(const char *name, struct space_plan *plan, void **handle);

#endif
