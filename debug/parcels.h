/* The bodies that a tier compiled with line numbers: see format/parcel_lines.h. */
#ifndef THAW_DEBUG_PARCELS_H
#define THAW_DEBUG_PARCELS_H

#include "debug/symbol_file.h"

bool has_parcel_lines(const struct inferior *inferior, const struct function *function);

/* Makes a symbol file for each parcel that has such bodies in the module's zone. `take` must free it. */
void describe_parcels(const struct inferior *inferior, const struct table *module,
                      void (*take)(void *user, struct symbol_file *file), void *user);

#endif
