/* Reads a profile that a command was given. The runtime does not link this. */
#ifndef THAW_FORMAT_PROFILE_FILE_H
#define THAW_FORMAT_PROFILE_FILE_H

#include "format/profile.h"

/* Adds the names in the file, and leaves the profile sorted. */
int read_profile(const char *path, struct profile *profile);

#endif
