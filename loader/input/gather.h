/* Turns what a load names (files, libraries and flags) into the objects and libraries of a link. */
#ifndef THAW_LOADER_INPUT_GATHER_H
#define THAW_LOADER_INPUT_GATHER_H

#include "loader/api/load.h"
#include "loader/link/link.h"

/* Starts with the first four set and the rest zero. */
struct gathering {
    struct link *link; /* NULL if the files are only to be compiled: see compiling.h */
    const thaw_load_options *options;
    const thaw_hooks *hooks;
    enum load_attempt attempt;
    struct buffer *piped; /* for piped.h; set if `link` is */

    struct buffer flags;           /* for the compiler, each with its NUL */
    struct buffer folders, wanted; /* of const char *: from -L and -u */
    const char *language;          /* that of the -x in force, or NULL */
    unsigned input_kinds;          /* a set of those that were compiled */
    struct buffer waiting;         /* of struct load_source: yet to be compiled */
    struct buffer archives;
    struct buffer library_paths; /* of const char *: a program's, which are opened last */
    struct buffer owned;         /* of void *: names and bytes that the link borrows */
    /* Of large objects. Each keeps a descriptor until the load ends, so any more are read whole. */
    struct sparse_copy *copies[16];
    size_t copy_count, byte_count;
    unsigned script_depth;
};

/* `first` is read from its file if it has no bytes. */
int gather(struct gathering *gathering, const struct load_source *first);
/* Whether an archive has a member for a name that is only referred to weakly. Gather no more afterwards. */
bool gathering_passed_over_member(struct gathering *gathering);
/* Makes the gathering own `memory`, and returns it. Returns NULL if `memory` is NULL or memory runs out. */
void *gathering_keep(struct gathering *gathering, void *memory);
void gathering_free(struct gathering *gathering);

#endif
