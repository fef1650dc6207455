/*
 * Thaw learns a source file's types from debug information: see aotc/describe/types.c. Where the user asked for none,
 * or for line tables only, these functions add flags that make clang emit it anyway. That information is "lent", and
 * giving_back.c removes it again. With -g, clang would only declare a class that it expects another file to describe,
 * and that file may be native code. So it is made to describe every class, and those stay: the C API cannot turn one
 * back into a declaration. Nothing here uses LLVM.
 */
#ifndef THAW_AOTC_DESCRIBE_BORROWED_DEBUG_INFO_H
#define THAW_AOTC_DESCRIBE_BORROWED_DEBUG_INFO_H

#include "base/command.h"

/* The compile unit's flags say what was lent: all of the debug information, or all but its line tables. */
#define LENT_DEBUG_INFO "thaw-lent-debug-info"
#define LENT_TYPES_ONLY "thaw-lent-types"

/* Each appends to a command that makes bitcode: one for clang's driver, and one for `clang -cc1`. */
void lend_types_to_driver(struct command *command);
void lend_types_to_front_end(struct command *command);

/* Removes the flags that leave types to other files. Those two do so too; this is for precompiling a header. */
void keep_types_whole(struct command *command);

#endif
