/* The linker scripts that stand in for libraries, as libm.so does. */
#ifndef THAW_LOADER_INPUT_LINKER_SCRIPT_H
#define THAW_LOADER_INPUT_LINKER_SCRIPT_H

#include "base/buffer.h"

/* If the text is such a script, appends the names of the files in it, each with its NUL. */
bool read_linker_script(const char *text, struct buffer *names);

#endif
