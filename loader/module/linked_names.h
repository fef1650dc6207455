/* The names of the methods of linked modules that are not registered, and so have no catalog. */
#ifndef THAW_LOADER_MODULE_LINKED_NAMES_H
#define THAW_LOADER_MODULE_LINKED_NAMES_H

#include "pagein/pager.h"

/* Signal-safe. The name lasts for the life of the process. It is empty if memory has run out. */
const char *linked_method_name(const struct method_info *info);

#endif
