/* Describes a module as it lies in the inferior just now. */
#ifndef THAW_DEBUG_DESCRIBE_H
#define THAW_DEBUG_DESCRIBE_H

#include "debug/symbol_file.h"

/* Of const struct table *, with no repeats: the linked modules, and the loaded ones that have code in a zone. */
struct buffer list_tables(const struct inferior *inferior);

/* Adds its stubs, and its code in the zone, but for what describe_parcels() has. One file can take many modules. */
void describe_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module);

/* Adds the bodies that a linked module's file has mapped. */
void describe_mapped_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module);

/* Appends a struct move, in the inferior's addresses, for each body of a linked module that is not where its debug
 * information has it. A body that an earlier Thaw may have packed gets one for either home that it could have. */
void describe_moves(const struct inferior *inferior, const struct table *module, struct buffer *moves);

/* Gives the file, which has none yet, the module's debug information. `path` is that of a linked module's file.
 * False if there is none, or a debugger needs none but what it has. */
bool describe_source(struct symbol_file *file, const struct inferior *inferior, const struct table *module,
                     const char *path);

#endif
