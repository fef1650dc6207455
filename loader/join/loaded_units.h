/*
 * A loaded unit is a unit of a running module, with the address of each of its methods and variables, static ones too.
 * Code that joins the module is bound to these. A linked module has them in its facts; a loaded piece keeps them only
 * on request, since most are never changed.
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

/* Nothing else here may be called under the loader's lock. The caller holds the module. */

/* Free `out` also after a failure. */
int loaded_units_read(struct thaw_module *module, struct loaded_units *out);
void loaded_units_free(struct loaded_units *loaded_units);

/* The newest that has the id, or NULL. */
const struct loaded_unit *loaded_unit_with_id(const struct loaded_units *loaded_units, uint64_t unit_id);

/* The one that `loaded_unit` superseded, or NULL. */
const struct loaded_unit *loaded_unit_before(const struct loaded_units *loaded_units,
                                             const struct loaded_unit *loaded_unit);

/* The newest definition that the module has of a name that is not static, or NULL. */
const struct definition *find_definition(const struct loaded_units *loaded_units, const char *name);

/* What the module's own code reaches by a name that is not static, be it hidden, native, an alias or interposed. Not
 * placed if the module does not define the name. */
struct tls_index place_of_name(struct loaded_units *loaded_units, const char *name);
/* `methods[index]`, or else where a pinned method lies. NULL if that is not known. */
void *loaded_unit_method(struct loaded_units *loaded_units, const struct loaded_unit *loaded_unit, uint32_t index);
/* Zeros that every thread has where the module's code can reach them as it does its own thread-local variables. Not
 * placed if there are none. The caller keeps count of what it takes. */
enum { SPARE_TLS_SIZE = 128, SPARE_TLS_ALIGNMENT = 16 };
struct tls_index loaded_units_spare_tls(const struct loaded_units *loaded_units);
/* Fails if a search may have missed something for lack of memory. */
int loaded_units_status(const struct loaded_units *loaded_units);

static inline bool is_placed(struct tls_index place) {
    return place.module || place.offset;
}

/* For making a loaded piece's records. */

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
