/*
 * Has optimised code report the blocks that its profile called rare, so that the host notices a change of workload.
 * Each such block calls SURPRISE_FUNCTION, which costs the other blocks nothing. An interpreter's call may never
 * return, so its rare cases have gates (gates.h) instead, through which it can leave for profiling code.
 */
#ifndef THAW_JIT_COMPILE_SURPRISES_H
#define THAW_JIT_COMPILE_SURPRISES_H

#include "jit/compile/counting.h"

/* Returns a flag for each block of the layout, which says whether it is to report; or NULL if memory ran out. */
bool *find_rare_blocks(const struct slot_layout *layout, const uint64_t *slots);

/* Adds the call to each block that is flagged. */
void report_rare_blocks(const struct flow *flow, const bool *is_rare);

#endif
