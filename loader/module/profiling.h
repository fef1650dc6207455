/* Profiles of loaded modules, whose names the pager does not know. */
#ifndef THAW_LOADER_MODULE_PROFILING_H
#define THAW_LOADER_MODULE_PROFILING_H

#include "loader/module/module.h"

/* Under the loader's lock: for a piece that has just been attached, and for one whose table is about to go. */
void profile_piece(const struct piece *piece);
void stop_profiling_piece(const struct piece *piece);

/* The rest is not for use under that lock. */

/* Completes the profile of THAW_PROFILE, if there is one, with the methods that ran: those of a module that is about
 * to go, or for NULL those of all. */
void record_profile(const struct thaw_module *module);

/* Records every module, loaded or linked, that the plan's file lacks. Returns NULL, or what is wrong. */
const char *record_all_modules(const struct recording_plan *plan);

#endif
