/* Tells the words that are meant for `thaw run` from those that are meant for the program. */
#ifndef THAW_CLI_RUN_WORDS_H
#define THAW_CLI_RUN_WORDS_H

#include "base/buffer.h"

struct run_words {
    struct buffer ours; /* of char *, ending in NULL */
    char *script;       /* the last of those, if it is a file that starts with `#!` */
    char **arguments;   /* the program's */
};

/* `argv` starts with the verb, in whose word a `#!` line may have put more. Free `ours`, which may have failed. */
struct run_words divide_words(char **argv);

#endif
