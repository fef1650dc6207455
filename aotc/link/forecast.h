/* What `thaw pack` expects a packed module to save in each process, against the module as it was linked. */
#ifndef THAW_AOTC_LINK_FORECAST_H
#define THAW_AOTC_LINK_FORECAST_H

#include "aotc/link/pack.h"

/* Appends a sentence or two, each on a line that begins with `name`. `module` is the one that was packed. */
void describe_forecast(const char *name, const struct linked_module *module, struct profile *keep,
                       const struct pack_result *result, struct buffer *out);

#endif
