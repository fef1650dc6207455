#include "aotc/flags.h"

bool read_optimisation_flag(const char *flag, enum optimisation *out) {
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

/* Reads -fNAME and -fno-NAME. */
static void read_switch(const char *flag, struct compile_options *options) {
    bool on = !starts_with(flag, "-fno-");
    const char *name = flag + strlen(on ? "-f" : "-fno-");
    enum pass_choice choice = on ? PASS_ON : PASS_OFF;
    if (same_text(name, "unroll-loops"))
        options->unrolling = on ? UNROLL_LOOPS : UNROLL_NOTHING;
    else if (is_one_of(name, "vectorize tree-vectorize"))
        options->loop_vectoriser = choice;
    else if (is_one_of(name, "slp-vectorize tree-slp-vectorize"))
        options->slp_vectoriser = choice;
    else if (same_text(name, "data-sections"))
        options->data_sections = on;
    else if (same_text(name, "thaw-ir"))
        options->embeds_ir = on;
}

void read_flag(const char *flag, const char *value, struct compile_options *options, struct buffer *clang_flags) {
    if (starts_with(flag, "-f"))
        read_switch(flag, options);
    else if (starts_with(flag, "-march="))
        options->cpu = flag + strlen("-march=");
    else
        read_optimisation_flag(flag, &options->optimisation);
    /* compile_source() gives clang the level. -Ofast also implies other flags, which clang must see. */
    if (same_text(flag, "-Ofast"))
        flag = "-ffast-math";
    if (is_one_of(flag, "-fthaw-ir -fno-thaw-ir") || read_optimisation_flag(flag, &(enum optimisation){0}))
        return;
    buffer_append(clang_flags, &flag, sizeof flag);
    if (value)
        buffer_append(clang_flags, &value, sizeof value);
}
