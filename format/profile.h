/*
 * A profile lists the methods that ran, as text: a header line, then one name a line, with its source file's last
 * component after a tab if the method is local. The runtime writes profiles, so this uses libc alone.
 *
 * Functions that return a string give NULL, or what is wrong and what to do about it; the caller names the file.
 */
#ifndef THAW_FORMAT_PROFILE_H
#define THAW_FORMAT_PROFILE_H

#include "base/buffer.h"
#include "format/facts.h"

enum { PROFILE_VERSION = 1 };

#define PROFILE_TOO_LARGE "larger than 1 GiB, the most that a profile can be; record a new one"

/* Starts as {0}. */
struct profile {
    struct buffer text;  /* the lines, each ended by a NUL */
    struct buffer lines; /* the uint32_t offset of each */
};

/* Copies the name. Running out of memory is reported by the next function that can fail. */
void profile_add(struct profile *profile, struct method_name method);

/* Adds the names in a profile's text. */
const char *profile_parse(struct profile *profile, const void *text, size_t size);

/* Adds the names that the file holds, if it exists, and replaces it with the union. Any number of processes may do so
 * at once. It calls malloc, and keeps no descriptor. */
const char *profile_merge_into(struct profile *profile, const char *path);

/* Sorts the names and drops repeats, as profile_has() needs. */
const char *profile_sort(struct profile *profile);

/* A line with no source stands for every method of that name, and a method with no source matches every line of
 * its name.
 * Running out of memory sets `text.failed`. */
bool profile_has(struct profile *profile, struct method_name method);

size_t profile_count(const struct profile *profile);
void profile_free(struct profile *profile);

#endif
