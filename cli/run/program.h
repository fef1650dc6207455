/* Gives the program under `thaw run` what only an executable can: static thread-local storage, RTLD_NEXT, AT_EXECFN. */
#ifndef THAW_CLI_RUN_PROGRAM_H
#define THAW_CLI_RUN_PROGRAM_H

#include <thaw/thaw.h>

/* Sets the options that load a module as the main program. */
void load_as_program(thaw_load_options *options);

/* Sets AT_EXECFN. `process_argv` is main()'s, still unchanged, and `name` lasts. */
void set_executed_name(char **process_argv, const char *name);

/* Returns a failure, which it has reported, if a program has started this process to run itself again. */
int check_not_restarted(void);

#endif
