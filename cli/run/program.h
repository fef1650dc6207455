/* Gives the program under `thaw run` what only an executable can: static thread-local storage, RTLD_NEXT, $ORIGIN. */
#ifndef THAW_CLI_RUN_PROGRAM_H
#define THAW_CLI_RUN_PROGRAM_H

#include <thaw/thaw.h>

/* Sets the options that load a module as the main program. `argv` is from take_over_arguments(). */
void load_as_program(int argc, char **argv, thaw_load_options *options);

/* Returns a failure, which it has reported, if a program has started this process to run itself again. */
int check_not_restarted(void);

#endif
