/* What thaw-ld needs to know of a linker's command line. All the rest is passed on unread. */
#ifndef THAW_AOTC_LINK_ARGUMENTS_H
#define THAW_AOTC_LINK_ARGUMENTS_H

#include "aotc/link/layout.h"
#include "base/command.h"

/* Bits of a set. */
enum role {
    ROLE_OTHER = 1,
    ROLE_INPUT = 2,
    ROLE_LIBRARY = 4,       /* -l */
    ROLE_SEARCH_FOLDER = 8, /* -L */
    ROLE_STRIP = 16,
    ROLE_PLUGIN = 32,
    ROLE_LTO_OPTION = 64,     /* lld's own */
    ROLE_PLUGIN_OPTION = 128, /* which lld takes too */
    ROLE_TUNING = 256,        /* says only how the linker itself is to run */
    ROLE_THAWS = 512,         /* no linker ever sees it */
};

/* An option with its value, or an input. */
struct link_argument {
    enum role role;
    size_t first_word, word_count;
    const char *value;  /* NULL if the option has none */
    bool wants_archive; /* -Bstatic is in force */
    bool is_replaced;   /* by the paths in `replacement`, of which there may be none */
    struct command replacement;
};

struct link_arguments {
    const char *linker, *output;
    struct command words; /* with response files expanded */
    struct buffer list;   /* of struct link_argument */
    enum strip strip;
    bool makes_no_module; /* -r, --version and the like */
    bool is_question;     /* --version and the like */
    bool dynamic;         /* a shared library, or an executable with an interpreter */
    bool embeds_ir;       /* in what it makes of bitcode */
    bool asks_for_lto;    /* thaw-cc was given -flto */
    bool leaves_bitcode;  /* to the linker, which makes native code of it */
    bool omits_run_path;  /* Thaw's own */
    bool binds_now;       /* -z now */
    bool omits_relro;     /* -z norelro */
    bool was_merged;      /* an object has replaced the bitcode */
    bool shared, pie, has_script, has_run_path, has_plugin, has_plugin_options;
};

/* Free `out` also after a failure. */
int read_link_arguments(int argc, char **argv, struct link_arguments *out);
void free_link_arguments(struct link_arguments *arguments);

/* Adds all but those that have one of the `omitted` roles. */
void add_link_arguments(struct command *command, const struct link_arguments *arguments, unsigned omitted);

#endif
