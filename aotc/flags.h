/* What Thaw must know of clang's flags and targets. */
#ifndef THAW_AOTC_FLAGS_H
#define THAW_AOTC_FLAGS_H

#include "aotc/compile.h"
#include "aotc/text.h"
#include "format/flags.h"

static inline bool is_thaw_target(const char *triple) {
    return starts_with(triple, "x86_64-") && (ends_with(triple, "-linux-gnu") || ends_with(triple, "-linux"));
}

/* False if the flag is not an -O. */
static inline bool read_optimisation_flag(const char *flag, enum optimisation *out) {
    static const char *const spellings[] = {
        [OPTIMISE_NOTHING] = "",
        [OPTIMISE_O0] = "-O0",
        [OPTIMISE_O1] = "-O -O1 -Og",
        [OPTIMISE_O2] = "-O2",
        [OPTIMISE_O3] = "-O3 -O4 -O5 -O6 -O7 -O8 -O9 -Ofast",
        [OPTIMISE_OS] = "-Os",
        [OPTIMISE_OZ] = "-Oz",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (is_one_of(flag, spellings[i])) {
            *out = (enum optimisation)i;
            return true;
        }
    }
    return false;
}

#endif
