/*
 * Takes fingerprints of the layouts that clang prints. Debug information has a type only if the file has a variable or
 * a parameter of it, so it lacks that of `extern struct state state`, and at -O0 that of `make()->draw()`. If the other
 * side is native code, no other file describes it either. Nothing here uses LLVM.
 */
#ifndef THAW_AOTC_DESCRIBE_LAYOUTS_H
#define THAW_AOTC_DESCRIBE_LAYOUTS_H

#include "base/command.h"

/* Has clang print them to its standard output. Returns false, and adds nothing, if the user has a use for that. */
bool ask_for_layouts(struct command *clang);
void record_layouts(const char *printed, struct buffer *fingerprints);

/* Appends `taken` to `fingerprints`, which has the same source's from debug information at `first` and after. */
void merge_fingerprints(struct reader taken, struct buffer *fingerprints, size_t first);

#endif
