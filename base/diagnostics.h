/* How the verbs of `thaw` report failure and misuse, whichever program they are built into. Not for libraries. */
#ifndef THAW_BASE_DIAGNOSTICS_H
#define THAW_BASE_DIAGNOSTICS_H

#include <stdbool.h>
#include <stddef.h>

enum { EXIT_MISUSE = 2 };

bool asks_for_help(const char *word);

/* These print "thaw: error: ..." and return the status to exit with. `verb` is NULL before one is known. */
int report_failure(const char *format, ...) __attribute__((format(printf, 1, 2)));
int report_misuse(const char *verb, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The name that `word` is likely a mistyping or the start of, whatever its dashes and case; or NULL. `names` points to
 * the name in the first of `count` rows that lie `stride` bytes apart. */
const char *closest_name(const char *word, const char *const *names, size_t count, size_t stride);

/* Refuses `word`, an unknown `kind` of thing, and suggests the closest known one. */
int report_unknown(const char *verb, const char *kind, const char *word, const char *const *names, size_t count,
                   size_t stride);

/* Prints the text and a newline, and returns the status to exit with. */
int print_help(const char *text);

/* Returns the status to exit with: a failed write to standard output fails the command. */
int finish_output(void);

#endif
