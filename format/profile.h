/*
 * A profile lists the methods that ran, as text: a header line, then one name a line, with its source file's last
 * component after a tab if the method is local. The runtime writes profiles, so this uses libc alone.
 *
 * A process may die at any moment, so it cannot wait for its end to write. At its start it gives each of its methods a
 * line that is a comment, `#name`. That first byte is the method's mark: one store makes it a newline, and so lists the
 * name. The file is a valid profile all the while, and the last process to leave tidies it.
 *
 * Functions that return a string give NULL, or what is wrong and what to do about it; the caller names the file.
 */
#ifndef THAW_FORMAT_PROFILE_H
#define THAW_FORMAT_PROFILE_H

#include "base/buffer.h"
#include "format/facts.h"

enum { PROFILE_VERSION = 1 };
enum { MARK_CLEAR = '#', MARK_SET = '\n' };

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

/* Leaves the union of the names and the file's in the file, which need not exist. Any number of processes may do so at
 * once. It calls malloc, and keeps no descriptor. */
const char *profile_merge_into(struct profile *profile, const char *path);

/* Sorts the names, and writes them as a profile. Closes the descriptor. */
const char *profile_write(struct profile *profile, int descriptor);

/* Whether the path names a pipe or a device, which is only written to. */
bool profile_is_stream(const char *path);

/* Opens and locks the file, which then stays in place for as long as any mapping of this descriptor lasts. The
 * descriptor is -1 on failure, and for a stream, which can hold no marks. */
const char *profile_open_for_marks(const char *path, int *descriptor);
void profile_close(int descriptor);

/* Finds each name's mark in the file, and adds those that are missing. `marks` gets their offsets, in the order in
 * which the names were added, with 0 for a name that is listed already. Sorts the names. */
const char *profile_place_marks(struct profile *profile, int descriptor, uint32_t *marks, size_t *file_size);

/* Sorts the names and drops repeats, as profile_has() needs. */
const char *profile_sort(struct profile *profile);

/* A line with no source stands for every method of that name, and a method with no source matches every line of
 * its name.
 * Running out of memory sets `text.failed`. */
bool profile_has(struct profile *profile, struct method_name method);

size_t profile_count(const struct profile *profile);
void profile_free(struct profile *profile);

#endif
