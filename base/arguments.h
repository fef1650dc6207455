/*
 * Reads the arguments of a verb of `thaw`.
 *
 * getopt_long() would not do: `thaw run` calls the program's main() in this process, and the program must find
 * getopt's global state untouched. The verbs that take clang's flags, `run` and `compile`, walk their own words.
 */
#ifndef THAW_BASE_ARGUMENTS_H
#define THAW_BASE_ARGUMENTS_H

#include "base/bytes.h"
#include "base/diagnostics.h"

struct verb_option {
    const char *name; /* with its dashes: "--json" or "-n" */
    void *target;
    /* Stores a value in `target`, or reports it and returns an exit status. If this is NULL, the option takes no value
     * and `target` is a bool to set. */
    int (*read)(const char *value, void *target);
    const char *needs; /* completes "--name needs ..." if the value is missing. If this is NULL, read() gets "" */
    const char *alias; /* a second name */
};

struct verb {
    const char *name, *help;
    bool takes_abbreviations; /* of long options */
};

#define HELP_OPTION {.name = "--help", .alias = "-h"}

/* Applies the options, moves the operands to argv[1] and on, ends them with NULL, and returns how many there are.
 * Exits after it has printed the help or reported a mistake. */
int read_arguments(struct verb verb, char **argv, const struct verb_option *options, size_t option_count);

/* Tells whether `*word` is the option `name`, alone or as `name=VALUE` or `-nVALUE`. If it stands alone and
 * `takes_value`, its value is the next word, and `*word` moves there. `*value` is NULL if there is none. */
bool take_option(char ***word, const char *name, bool takes_value, const char **value);

#endif
