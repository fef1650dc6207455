/* The lines of several processes' replies. Forks mostly say the same, and that is printed once. */
#ifndef THAW_CLI_REMOTE_LINES_H
#define THAW_CLI_REMOTE_LINES_H

#include "base/name_map.h"
#include "cli/remote/remote.h"

/* Starts as {0}. */
struct lines {
    struct buffer list; /* of struct line */
    struct name_map indexes;
    size_t reply_count;
};

struct line_count {
    size_t changes, warnings;
};

/* Counts the lines of a reply. */
struct line_count count_lines(struct reader reply);

/* Reports a failure. */
int lines_add(struct lines *lines, const struct remote *remote, struct reader reply);
/* Warnings go last, and to standard error. A line that only some of the processes gave says which, or how many. */
void lines_print(const struct lines *lines);
void lines_free(struct lines *lines);

#endif
