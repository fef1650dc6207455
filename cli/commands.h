/* What the verbs of the `thaw` command share. */
#ifndef THAW_CLI_COMMANDS_H
#define THAW_CLI_COMMANDS_H

#include "base/diagnostics.h"

/* Each verb gets its own name in argv[0], answers --help, and returns the exit status. */
int command_run(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_trim(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_patch(int argc, char **argv);

#endif
