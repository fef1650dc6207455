/*
 * A *loaded unit* is a translation unit of a running module, with the address of each of its methods and variables,
 * static ones too. control/patch compares a patch with these, and join.c binds the patch to them. A linked module has
 * them in its facts. A loaded piece records them only on request, since most are never patched.
 */
#ifndef THAW_LOADER_JOIN_LOADED_UNITS_H
#define THAW_LOADER_JOIN_LOADED_UNITS_H

#include "base/name_map.h"
#include "loader/input/object_index.h"
#include "loader/module/module.h"
#include "loader/runtime/tls.h"

struct loaded_unit {
    const struct unit *unit;
    void **methods; /* NULL where the module lacks this unit's copy, or it is pinned and the module linked */
    struct tls_index *variables; /* `module` is 0 for an ordinary one, and so is `offset` if the module lacks it */
    uint64_t predecessor;        /* the id of the unit that it superseded, or 0 */
    bool is_joined;              /* it came with a patch */
    bool is_superseded;          /* by a later patch */
};

struct definition {
    const struct loaded_unit *loaded_unit;
    uint32_t index;
    bool is_variable;
    bool is_contested; /* several units define it, and only the symbol table says which won */
};

struct loaded_units {
    struct thaw_module *module;
    struct buffer list; /* of struct loaded_unit, the newest first */

    struct buffer records, facts, places, unit_lists, items;
    struct name_map item_indexes;
    struct symbol_table *symbols;
    bool ran_out_of_memory;
};

/* Modules that are loaded from now on keep their loaded units. */
void loaded_units_keep(void);
bool loaded_units_are_kept(void);

/* Call none of the following under the loader's lock. The caller holds the module. */

/* Free `out` also after a failure. */
int loaded_units_read(struct thaw_module *module, struct loaded_units *out);
void loaded_units_free(struct loaded_units *all);

/* Returns the newest unit that has the id, or NULL. */
const struct loaded_unit *loaded_unit_with_id(const struct loaded_units *all, uint64_t unit_id);

/* Returns the unit that `loaded` superseded, or NULL. */
const struct loaded_unit *loaded_unit_before(const struct loaded_units *all, const struct loaded_unit *loaded);

/* Returns the module's newest definition of a name that is not static, or NULL. */
const struct definition *find_definition(const struct loaded_units *all, const char *name);

/* Returns the address that the module's own code uses for a name that is not static, be it hidden, native, an alias or
 * interposed. The result fails is_placed() if the module does not define the name. */
struct tls_index place_of_name(struct loaded_units *all, const char *name);
/* Returns `methods[index]`, or for a pinned method the address of its code. NULL if that is not known. */
void *loaded_unit_method(struct loaded_units *all, const struct loaded_unit *loaded, uint32_t index);
/* Returns zeroed thread-local bytes for the variables that a patch adds, in reach of the module's code. The result
 * fails is_placed() if there are none. The caller keeps count of the bytes that it takes. */
enum { SPARE_TLS_SIZE = 128, SPARE_TLS_ALIGNMENT = 16 };
struct tls_index loaded_units_spare_tls(const struct loaded_units *all);
/* Fails if a search may have missed something for lack of memory. */
int loaded_units_status(const struct loaded_units *all);

static inline bool is_placed(struct tls_index place) {
    return place.module || place.offset;
}

/* ---- Recording the units of a piece while it is linked ---- */

struct input;
struct link;

/* Passes of the link. They leave out code that is added to a module. */
int leave_spare_tls(struct link *link);
int remember_units(struct link *link);
/* Adds a record, whose addresses the caller fills in through `out` at once. `superseded` is a unit's id, or 0. */
int remember_unit(struct piece *piece, const struct object_index *object_index, uint64_t superseded,
                  struct loaded_unit *out);
struct tls_index place_of_variable(const struct link *link, const struct input *input, struct variable_parts parts);

#endif
