/* What the verbs of the `thaw` command share. */
#ifndef THAW_CLI_COMMANDS_H
#define THAW_CLI_COMMANDS_H

#include "base/diagnostics.h"

/* Each verb gets its own name in argv[0], answers --help, and returns the exit status. */
int verb_run(char **argv);
int verb_inspect(char **argv);
int verb_profile(char **argv);
int verb_trim(char **argv);
int verb_trace(char **argv);
int verb_patch(char **argv);

#endif
