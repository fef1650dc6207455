/* gold and mold cannot add module.ld to their own layout, so GNU ld or lld stands in for them. */
#include "aotc/link/linkers.h"

#include "base/strings.h"

#include <stdlib.h>
#include <unistd.h>

enum linker_kind kind_of_linker(const char *linker) {
    char *resolved = realpath(linker, NULL);
    const char *name = basename(resolved ? resolved : linker);
    enum linker_kind kind = strstr(name, "lld")    ? LINKER_LLD
                            : strstr(name, "gold") ? LINKER_GOLD
                            : strstr(name, "mold") ? LINKER_MOLD
                                                   : LINKER_GNU;
    free(resolved);
    return kind;
}

/* gold searches archives in order, as GNU ld does. mold, like lld, takes a member from any. */
size_t choose_linkers(const char *wanted, const char *out[LINKER_CHOICE_LIMIT]) {
    enum linker_kind kind = kind_of_linker(wanted);
    bool needs_stand_in = kind == LINKER_GOLD || kind == LINKER_MOLD;
    out[0] = needs_stand_in ? "ld.bfd" : wanted;
    if (!needs_stand_in || access(OWN_LLD, X_OK))
        return 1;
    out[1] = kind == LINKER_GOLD ? OWN_LLD : out[0];
    out[0] = kind == LINKER_GOLD ? out[0] : OWN_LLD;
    return 2;
}

void add_arguments_for(const char *linker, struct command *command, const struct link_arguments *arguments,
                       unsigned omitted) {
    enum linker_kind kind = kind_of_linker(linker);
    bool stands_in = kind != kind_of_linker(arguments->linker);
    /* The defaults of gold and mold. */
    if (stands_in && kind == LINKER_LLD)
        command_add_quoted(command, "--undefined-version -z nostart-stop-gc");
    add_link_arguments(command, arguments, omitted | (stands_in ? ROLE_TUNING | ROLE_LTO_OPTION : 0));
    /* GNU ld's plugin finds the bitcode of a slim object unasked. */
    if (arguments->leaves_bitcode && kind == LINKER_LLD)
        command_add(command, "--fat-lto-objects");
    /* The version script has been checked, and the optimiser may since have removed a symbol that it makes local. */
    if (arguments->was_merged && kind == LINKER_LLD)
        command_add(command, "--undefined-version");
}
