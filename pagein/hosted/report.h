/* The files that THAW_STATS and THAW_PROFILE ask for. This is ordinary code: it calls libc, outside the lock. */
#ifndef THAW_PAGEIN_HOSTED_REPORT_H
#define THAW_PAGEIN_HOSTED_REPORT_H

#include "pagein/state.h"

enum report { REPORT_STATS, REPORT_PROFILE, REPORT_COUNT };

/* Returns NULL, or what is wrong. An empty path asks for no report. */
const char *report_set_path(enum report report, const char *path);

/* With the process's id for each %p. To be freed; NULL if there is none. */
char *report_path(enum report report);

/* Says on the standard error if it fails: the user asked for the file, and nobody else can tell them. */
void report_stats(void);

#endif
