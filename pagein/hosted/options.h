#ifndef THAW_PAGEIN_HOSTED_OPTIONS_H
#define THAW_PAGEIN_HOSTED_OPTIONS_H

/* A value that makes no sense is reported on the standard error, and the program runs without it. */
void options_read_environment(char *const *environment);

#endif
