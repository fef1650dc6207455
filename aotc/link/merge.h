/* The link's half of -flto: all the bitcode that the link needs, as one object. */
#ifndef THAW_AOTC_LINK_MERGE_H
#define THAW_AOTC_LINK_MERGE_H

#include "aotc/link/arguments.h"

/* Adds what the arguments say of compiling bitcode to a command of thaw-compile's. */
void add_compiler_options(struct command *command, const struct link_arguments *arguments);

/* Writes `object`, which is in `folder`, unless the link needs none of the bitcode. `compiler` is thaw-compile. */
int merge_and_compile(const struct link_arguments *arguments, const char *compiler, const char *folder,
                      const char *object);

#endif
