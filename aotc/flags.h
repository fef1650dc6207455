/* Reads the flags that Thaw's own pipeline honours. format/flags.c has the rule for all flags. Uses no LLVM. */
#ifndef THAW_AOTC_FLAGS_H
#define THAW_AOTC_FLAGS_H

#include "aotc/compile.h"
#include "base/strings.h"
#include "format/flags.h"

/* False if the flag is not an -O. */
bool read_optimisation_flag(const char *flag, enum optimisation *out);

/* Applies the flag to `options`, and appends what clang must see of it to `clang_flags`, an array of borrowed words.
 * `value` is the next word if the flag takes one, and otherwise NULL. */
void read_flag(const char *flag, const char *value, struct compile_options *options, struct buffer *clang_flags);

#endif
