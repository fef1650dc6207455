/* THAW_PROFILE for loaded modules, whose names the pager does not know. */
#ifndef THAW_LOADER_MODULE_PROFILING_H
#define THAW_LOADER_MODULE_PROFILING_H

#include "loader/module/module.h"

/* Not under the loader's lock. Adds to the profile, if one is being recorded, the methods that ran: those of a module
 * that is about to go, or for NULL those of all. */
void record_profile(const struct thaw_module *module);

#endif
