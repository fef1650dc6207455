#include "aotc/describe/borrowed_debug_info.h"

#include "base/strings.h"

enum debug_level { DEBUG_NOTHING, DEBUG_LINES, DEBUG_TYPES, DEBUG_LEFT_ALONE };

/* With these clang only declares a type that a precompiled header has, or leaves its virtual methods out. */
static const char omitting_flags[] =
    "-gmodules -dwarf-ext-refs -gomit-unreferenced-methods -fpch-debuginfo -fmodules-debuginfo";

/* Knows the driver's flags and those of -cc1. The last one decides. */
static enum debug_level requested_level(const struct command *command) {
    enum debug_level level = DEBUG_NOTHING;
    bool has_unused_types = false, has_probes = false, is_for_profiler = false;
    for (size_t i = 1; i < command_count(command); i++) {
        const char *word = command_word(command, i);
        if (is_one_of(word, "-g0 -ggdb0"))
            level = DEBUG_NOTHING;
        else if (is_one_of(word, "-g1 -ggdb1 -gmlt -gline-tables-only -gline-directives-only -debug-info-kind=line-*"))
            level = DEBUG_LINES;
        else if (is_one_of(
                     word,
                     "-g -g2 -g3 --debug* -ggdb* -glldb -gsce -gdbx -gfull -gused -gmodules -debug-info-kind=*") ||
                 (level == DEBUG_NOTHING && is_one_of(word, "-gdwarf -gdwarf-2 -gdwarf-3 -gdwarf-4 -gdwarf-5")))
            level = DEBUG_TYPES;
        if (is_one_of(word, "-f*") && ends_with(word, "eliminate-unused-debug-types"))
            has_unused_types = starts_with(word, "-fno-");
        has_unused_types |= same_text(word, "-debug-info-kind=unused-types");
        has_probes |= same_text(word, "-fpseudo-probe-for-profiling");
        is_for_profiler |= has_probes || same_text(word, "-fdebug-info-for-profiling");
    }
    /* With probes, clang's optimiser makes other code once there are lines. */
    if (level == DEBUG_NOTHING && has_probes)
        return DEBUG_LEFT_ALONE;
    /* A profiler's line tables have the functions' symbols, which would go with the types. */
    if (level == DEBUG_LINES && is_for_profiler)
        return DEBUG_TYPES;
    return level == DEBUG_TYPES && has_unused_types ? DEBUG_LEFT_ALONE : level;
}

void keep_types_whole(struct command *command) {
    struct command kept = {.words.failed = command->words.failed};
    for (size_t i = 0, count = command_count(command); i < count; i++) {
        const char *word = command_word(command, i);
        if (same_text(word, "-Xclang") && i + 1 < count && is_one_of(command_word(command, i + 1), omitting_flags))
            continue;
        if (same_text(word, "-gmodules"))
            command_add_quoted(&kept, "-g -Xclang -fmodule-format=obj"); /* the rest of what it means */
        else if (!is_one_of(word, omitting_flags))
            command_add(&kept, word);
    }
    command_free(command);
    *command = kept;
}

static void add_flag(struct command *command, const char *escape, const char *flag) {
    command_add_quoted(command, escape);
    command_add(command, flag);
}

static void lend(struct command *command, const char *escape) {
    enum debug_level level = requested_level(command);
    keep_types_whole(command);
    if (level != DEBUG_LEFT_ALONE)
        add_flag(command, escape, "-debug-info-kind=standalone");
    if (level >= DEBUG_TYPES)
        return;
    add_flag(command, escape, "-dwarf-debug-flags");
    add_flag(command, escape, level == DEBUG_LINES ? LENT_TYPES_ONLY : LENT_DEBUG_INFO);
    if (level == DEBUG_LINES)
        return;
    add_flag(command, escape, "-gno-column-info");
    add_flag(command, escape, "-dwarf-version=5"); /* which has the checksums of files */
}

void lend_types_to_driver(struct command *command) {
    lend(command, "-Xclang");
}

void lend_types_to_front_end(struct command *command) {
    lend(command, "");
}
