/*
 * A libcall is a call that LLVM adds, such as memcpy() or __divti3(). The IR does not name the callee, so a snapshot
 * lists these by name, and whichever linker binds the object binds them as it does the object's own calls.
 */
#ifndef THAW_AOTC_EMBED_LIBCALLS_H
#define THAW_AOTC_EMBED_LIBCALLS_H

#include "aotc/emit/listing.h"

/* Appends to `libcalls` the calls that a lazy module's code may come to make, while its functions have their bodies. */
void predict_libcalls(struct compilation *job, struct buffer *libcalls);

/* Writes a snapshot_libcall for each callee that the listing has or that was predicted, unless it is in `linked`. Adds
 * those names to `linked`. */
void put_libcalls(const struct listing *listing, const struct buffer *predicted, struct name_map *linked,
                  struct buffer *out);

#endif
