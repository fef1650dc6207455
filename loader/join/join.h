/*
 * Loads parts of objects into a running module, bound to the methods and variables that it has already, static and
 * thread-local ones too. A patch arrives this way:
 *
 *     loaded_units_read()  join_begin()  join_add()...  (set inputs)  join_link()  join_commit()
 *     join_initialise()  replace_all()  join_end()
 *
 * Only what is wanted, and what that needs and the module lacks, is loaded. The new code calls and takes the address of
 * existing methods, also of those that it brings versions of, so pointers stay equal and later replacements reach it.
 * Nothing here may be called under the loader's lock, and the caller holds the module.
 */
#ifndef THAW_LOADER_JOIN_JOIN_H
#define THAW_LOADER_JOIN_JOIN_H

#include "loader/input/object_index.h"
#include "loader/join/loaded_units.h"
#include "loader/link/link.h"

struct join_method {
    void *existing;     /* input: the module's own, or NULL to load the object's if needed */
    bool is_wanted;     /* input: always load it, as a new version if there is an existing one */
    bool is_overridden; /* input: `existing` is another definition, which overrides this weak one */
    void *loaded;       /* after join_link(): the object's, or NULL */
};

struct join_variable {
    struct tls_index existing; /* as in struct loaded_unit */
    bool is_wanted;
};

/* One section of an object, as a node in the graph of relocations. */
struct join_node {
    struct section *section;
    struct join_part *part;
    uint32_t method, variable;   /* index of the one that the section belongs to, or NAME_ABSENT */
    bool is_wanted;              /* input, for a list of constructors or destructors */
    bool is_marked;              /* for the caller's use */
    size_t first_edge, end_edge; /* its outgoing edges, without the one to its exception table */
    bool is_loaded, is_bound, is_mixed;
    struct tls_index base; /* where a bound one lies in the module */
};

struct join_edge {
    struct join_node *from, *to;
};

/* One object of the patch. The caller sets the fields marked `input` before join_link(). */
struct join_part {
    uint32_t number; /* in the order of adding */
    struct input *input;
    struct object_index object_index;
    struct join_method *methods; /* as in its unit */
    struct join_variable *variables;
    struct join_node *nodes;
    uint64_t superseded; /* input: the id of the unit that this one supersedes, or 0 */
};

struct join {
    struct loaded_units *loaded_units;
    struct buffer parts; /* of struct join_part * */
    struct buffer edges; /* of struct join_edge, after join_find_edges() */
    struct piece *piece; /* after join_commit() */
    struct link link;
    thaw_load_options options;
};

/* `join` must not move. End it also after a failure. */
int join_begin(struct loaded_units *loaded_units, struct join *join);
void join_end(struct join *join);

/* The object has one unit, and `file` and `bytes` outlive the join. Nothing is existing or wanted at first. */
int join_add(struct join *join, const char *file, const void *bytes, size_t size, struct join_part **out);

/* Lists which section refers to which, for a caller that needs the graph to make its choices. */
int join_find_edges(struct join *join);
/* NULL for a symbol that lies in no section. */
struct join_node *join_node_of(const struct join_part *part, uint32_t symbol);

/* Links the code. Nothing can reach it yet, and join_end() frees it unless it is committed. */
int join_link(struct join *join);

/* Makes it part of the module. It replaces nothing, and runs none of the program's code. */
int join_commit(struct join *join);
/* Runs the resolvers of ifuncs, and the wanted constructors. */
void join_initialise(struct join *join);

/* Takes back a committed piece's names, and moves its loaded units to `loaded_units`, unless it is withdrawn already.
 * Its code stays callable. */
void join_withdraw(struct piece *piece, struct buffer *loaded_units);
/* Undoes join_withdraw(). */
int join_restore(struct piece *piece, struct buffer *loaded_units);

/* Whether only frames and entries can lead to the piece: it holds nothing but versions of existing methods, and the
 * host has been given none of their addresses. */
bool join_is_discardable(const struct piece *piece);
/* Frees a discardable piece once no frame is left in it. It must be withdrawn, and replace no method any more. */
void join_discard(struct piece *piece);

/* Passes of the link, which do nothing unless it is a join's. */
int bind_to_module(struct link *link);
int bind_entries(struct link *link);

#endif
