/*
 * Takes fingerprints of the layouts that clang prints. Debug information has a type only if the file has a variable or
 * a parameter of it, so it lacks that of `extern struct state state`, and at -O0 that of `make()->draw()`. If the other
 * side is native code, no other file describes it either. Nothing here uses LLVM.
 */
#ifndef THAW_AOTC_DESCRIBE_LAYOUTS_H
#define THAW_AOTC_DESCRIBE_LAYOUTS_H

#include "base/command.h"

/* Whether the user may have a use for clang's standard output. */
bool may_print(const struct command *clang);
/* Has clang print the layouts there. */
void ask_for_layouts(struct command *clang);
/* Makes a command that only prints them. It keeps the front end's plug-ins, which the source may need. */
void copy_for_layouts(const struct command *clang, struct command *out);
void record_layouts(const char *printed, struct buffer *fingerprints);

/* Appends `taken` to `fingerprints`, which has the same source's from debug information at `first` and after. */
void merge_fingerprints(struct reader taken, struct buffer *fingerprints, size_t first);

#endif
