/* Leaves the process with the arguments and the name that the kernel would have given the program. */
#ifndef THAW_CLI_RUN_ARGUMENTS_H
#define THAW_CLI_RUN_ARGUMENTS_H

/* `process_argv` is main()'s, and its last `argc - 1` words are the program's. Writes `name` before those, over thaw's
 * own words. Returns the program's vector, which is the end of that one, and so is followed by the environment. */
char **take_over_arguments(char **process_argv, int argc, const char *name);

#endif
