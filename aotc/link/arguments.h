/* What thaw-ld needs to know of a linker's command line. All the rest is passed on unread. */
#ifndef THAW_AOTC_LINK_ARGUMENTS_H
#define THAW_AOTC_LINK_ARGUMENTS_H

#include "aotc/link/layout.h"
#include "base/command.h"

enum role {
    ROLE_OPTION, /* or an option's value */
    ROLE_INPUT,
    ROLE_STRIP,
    ROLE_PLUGIN_OPTION,
};

struct link_arguments {
    const char *linker, *output;
    struct command words; /* with response files expanded */
    enum role *roles;     /* of each word */
    enum strip strip;
    bool makes_no_module; /* -r, --version and the like */
    bool dynamic;         /* a shared library, or an executable with an interpreter */
    bool embeds_ir;       /* in what it makes of bitcode */
    bool shared, pie, has_script, has_run_path, has_plugin, has_plugin_options;
};

/* Free `out` also after a failure. */
int read_link_arguments(int argc, char **argv, struct link_arguments *out);
void free_link_arguments(struct link_arguments *arguments);

#endif
