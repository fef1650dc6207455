/* A pipe can be read only once, and a load may be tried several times. So the load keeps what its pipes gave. */
#ifndef THAW_LOADER_INPUT_PIPED_H
#define THAW_LOADER_INPUT_PIPED_H

#include "base/buffer.h"

/* Like file_read(), but it reads each path only once for as long as `piped` lasts. That starts empty. */
int piped_read(struct buffer *piped, const char *path, struct buffer *out);

void piped_free(struct buffer *piped);

#endif
