/* Tells the words that are meant for `thaw run` from those that are meant for the program. */
#ifndef THAW_CLI_RUN_WORDS_H
#define THAW_CLI_RUN_WORDS_H

#include "base/command.h"

struct run_words {
    struct command ours; /* copies, since the program's name is written over these */
    const char *script;  /* the last of those, if it is a file that starts with `#!` */
    char **arguments;    /* the program's */
};

/* `argv` starts with the verb, in whose word a `#!` line may have put more. Free `ours`, which may have failed. */
struct run_words divide_words(char **argv);

#endif
