#include "aotc/describe/borrowed_debug_info.h"

#include "base/strings.h"

enum debug_level { DEBUG_NOTHING, DEBUG_LINES, DEBUG_OTHER };

/* With these clang tracks lines by itself, and its optimiser reads whatever debug information there is. */
static const char profiling_flags[] = "-fprofile-sample-use=* -fprofile-arcs -ftest-coverage -coverage-notes-file* "
                                      "-coverage-data-file* -fpseudo-probe-for-profiling -fdebug-info-for-profiling";

/* Knows the driver's flags and those of -cc1. The last one decides. */
static enum debug_level requested_level(const struct command *command) {
    enum debug_level level = DEBUG_NOTHING;
    for (size_t i = 1; i < command_count(command); i++) {
        const char *word = command_word(command, i);
        if (is_one_of(word, profiling_flags))
            return DEBUG_OTHER;
        if (is_one_of(word, "-g0 -ggdb0"))
            level = DEBUG_NOTHING;
        else if (is_one_of(word, "-g1 -ggdb1 -gmlt -gline-tables-only -debug-info-kind=line-tables-only"))
            level = DEBUG_LINES;
        else if (is_one_of(word, "-g -g2 -g3 --debug* -ggdb* -glldb -gsce -gdbx -gfull -gused -gmodules "
                                 "-gline-directives-only -debug-info-kind=*") ||
                 (level == DEBUG_NOTHING && is_one_of(word, "-gdwarf -gdwarf-2 -gdwarf-3 -gdwarf-4 -gdwarf-5")))
            level = DEBUG_OTHER;
    }
    return level;
}

static void lend(struct command *command, const char *escape) {
    enum debug_level level = requested_level(command);
    const char *flags[] = {
        "-debug-info-kind=standalone", "-dwarf-debug-flags", level == DEBUG_LINES ? LENT_TYPES_ONLY : LENT_DEBUG_INFO,
        level == DEBUG_LINES ? NULL : "-gno-column-info", "-dwarf-version=5" /* which has the checksums of files */};
    for (size_t i = 0; level != DEBUG_OTHER && i < COUNT_OF(flags) && flags[i]; i++) {
        command_add_quoted(command, escape);
        command_add(command, flags[i]);
    }
}

void lend_types_to_driver(struct command *command) {
    lend(command, "-Xclang");
}

void lend_types_to_front_end(struct command *command) {
    lend(command, "");
}
