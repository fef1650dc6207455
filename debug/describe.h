/* Describes a module as it lies in the inferior just now. */
#ifndef THAW_DEBUG_DESCRIBE_H
#define THAW_DEBUG_DESCRIBE_H

#include "debug/symbol_file.h"

/* Adds its stubs, and its code in the zone. One file can take many modules. */
void describe_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module);

/* Gives the file, which has none yet, the module's debug information. `path` is that of a linked module's file.
 * False if there is none, or a debugger needs none but what it has. */
bool describe_source(struct symbol_file *file, const struct inferior *inferior, const struct table *module,
                     const char *path);

#endif
