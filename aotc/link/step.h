/* The link step: turns what the system linker made of Thaw's objects, start.S and module.ld into a managed module. */
#ifndef THAW_AOTC_LINK_STEP_H
#define THAW_AOTC_LINK_STEP_H

#include "aotc/link/layout.h"

/* Fills `out`, which starts empty, with the module's file. The image is of no use afterwards. */
int link_step(const struct image *image, enum strip strip, struct buffer *out);

#endif
