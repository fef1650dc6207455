/* The words of a cc command line, as far as loading must tell flags from files. */
#ifndef THAW_FORMAT_FLAGS_H
#define THAW_FORMAT_FLAGS_H

#include "format/bytes.h"

#include <string.h>

/* Whether the next word is this flag's value. */
static inline bool flag_takes_value(const char *word) {
    static const char *const flags[] = {"-D",       "-U",       "-I",         "-L",      "-l",      "-u",    "-include",
                                        "-imacros", "-isystem", "-idirafter", "-iquote", "-Xclang", "-mllvm"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (!strcmp(word, flags[i]))
            return true;
    return false;
}

#endif
