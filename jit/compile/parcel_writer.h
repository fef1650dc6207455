/* Turns the object that the pipeline made of a batch into a parcel (format/parcel.h). */
#ifndef THAW_JIT_COMPILE_PARCEL_WRITER_H
#define THAW_JIT_COMPILE_PARCEL_WRITER_H

#include "format/object.h"
#include "format/parcel.h"
#include "jit/compile/batch_units.h"

/* `bodies` are of struct parcel_body, with their links, tiers and counts set. One that came out pinned is left out.
 * The `microseconds` are shared among the rest. */
int write_parcel(const struct batch_units *units, const struct object *object, const struct buffer *bodies,
                 uint32_t counts_size, uint64_t microseconds, struct buffer *out);

#endif
