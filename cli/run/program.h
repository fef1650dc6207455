/* What only the executable itself can give to the program that `thaw run` puts in its place. */
#ifndef THAW_CLI_RUN_PROGRAM_H
#define THAW_CLI_RUN_PROGRAM_H

#include <thaw/thaw.h>

/* Sets the options that make a load that of the program. */
void load_as_program(thaw_load_options *options);

/* Returns a failure, which it has reported, if a program has started this process to run itself again. */
int check_not_restarted(void);

#endif
