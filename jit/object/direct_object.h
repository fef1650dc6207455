/*
 * Writes the object of an unoptimised load without LLVM's back end: the code comes from Thaw's own generator, and the
 * sections of docs/reference/format.md are written as they are, with no assembly text. It takes the plain modules that
 * engines generate. One that has anything else, such as debug information or a function that the generator declines,
 * goes through LLVM whole.
 */
#ifndef THAW_JIT_OBJECT_DIRECT_OBJECT_H
#define THAW_JIT_OBJECT_DIRECT_OBJECT_H

#include "aotc/compilation.h"

/* For compile_options.write_image. */
bool write_image_directly(struct compilation *job, struct buffer *image);

#endif
