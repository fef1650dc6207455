/* The words of a cc command line, as far as Thaw must tell flags from files. */
#ifndef THAW_FORMAT_FLAGS_H
#define THAW_FORMAT_FLAGS_H

#include "format/bytes.h"

#include <string.h>

/* Whether the next word is this flag's value. */
static inline bool flag_takes_value(const char *word) {
    // clang-format off
    static const char *const flags[] = {
        "-o", "-x", "-D", "-U", "-I", "-F", "-B", "-L", "-l", "-u", "-z", "-T", "-e", "-MF", "-MT", "-MQ", "-MJ",
        "-include", "-include-pch", "-imacros", "-isystem", "-iquote", "-idirafter", "-iprefix", "-iwithprefix",
        "-iwithprefixbefore", "-isysroot", "-cxx-isystem", "-ivfsoverlay", "--sysroot", "-target", "-arch", "-Xclang",
        "-Xpreprocessor", "-Xassembler", "-Xlinker", "-mllvm", "-rpath", "--param", "--config",
        "--serialize-diagnostics", "-resource-dir", "-working-directory",
    };
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (!strcmp(word, flags[i]))
            return true;
    return false;
}

/* As clang's -x spells it; NULL unless the name is that of a C or C++ file. */
static inline const char *source_language(const char *name) {
    static const char *const suffixes[] = {".c",   ".i", ".cc", ".cp",  ".cpp", ".cxx",
                                           ".c++", ".C", ".CC", ".CPP", ".ii"};
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        if (!strcmp(suffix, suffixes[i]))
            return i < 2 ? "c" : "c++";
    return NULL;
}

#endif
