/* Remembers why the latest compile for a later tier failed. The tiers write it, and `thaw top` shows it. */
#ifndef THAW_LOADER_MODULE_FAILED_COMPILES_H
#define THAW_LOADER_MODULE_FAILED_COMPILES_H

#include "base/buffer.h"

/* Counts a failure, whose cause is the two texts joined. It takes no lock and allocates nothing. */
void note_failed_compile(const char *subject, const char *problem);

/* Appends the cause with its NUL. One that is being replaced may come out mixed with its successor. */
void explain_failed_compile(struct buffer *out);

#endif
