/* `thaw inspect --html`: a census as one page that needs no other file. */
#ifndef THAW_CLI_INSPECT_TREEMAP_H
#define THAW_CLI_INSPECT_TREEMAP_H

#include "cli/inspect/saving.h"

/* To standard output. `profile` is sorted, or NULL. */
int print_treemap(const char *path, const struct census *census, struct profile *profile);

#endif
