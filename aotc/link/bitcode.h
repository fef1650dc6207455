/* Compiles the bitcode among a linker's inputs: that of -flto, and that which rustc's -Clinker-plugin-lto hands over.
 */
#ifndef THAW_AOTC_LINK_BITCODE_H
#define THAW_AOTC_LINK_BITCODE_H

#include "aotc/link/arguments.h"

/* Replaces the inputs that are or hold bitcode by Thaw objects, in a new temporary folder. Pass `*folder`, which may
 * be NULL, to folder_remove() once the link is over, also after a failure. */
int compile_bitcode_inputs(struct link_arguments *arguments, char **folder);

#endif
