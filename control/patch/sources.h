/* Finds out which unit of the process each of a patch's objects was rebuilt from. */
#ifndef THAW_CONTROL_PATCH_SOURCES_H
#define THAW_CONTROL_PATCH_SOURCES_H

#include "format/control.h"
#include "loader/join/loaded_units.h"

struct source {
    struct control_object given;
    struct object object;
    const struct unit *running; /* NULL if the process has no unit from this source */
    bool is_used;               /* by some module's part of the patch */
};

struct sources {
    struct buffer modules; /* of struct loaded_units, whose modules are held */
    struct buffer list;    /* of struct source */
};

/* Free `out` also after a failure. */
int sources_find(const struct control_request *request, struct sources *out);
void sources_free(struct sources *sources);

/* The module's live loaded unit for the source, or NULL. */
const struct loaded_unit *source_loaded_unit(const struct source *source, const struct loaded_units *loaded_units);
/* The unit of the object that was given for a loaded unit, or NULL. */
const struct unit *source_given_for(const struct sources *sources, const struct loaded_unit *loaded_unit);

static inline const struct unit *source_unit(const struct source *source) {
    return source->object.units.units;
}

static inline bool source_has_changed(const struct source *source) {
    return source->running && source->running->id != source_unit(source)->id;
}

#endif
