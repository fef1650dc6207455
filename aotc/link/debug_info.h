/* Keeps what names a module's code true when packing moves its bodies: the build ID, the symbols and the DWARF. */
#ifndef THAW_AOTC_LINK_DEBUG_INFO_H
#define THAW_AOTC_LINK_DEBUG_INFO_H

#include "aotc/link/sections.h"
#include "format/dwarf_moves.h"
#include "format/linked_file.h"

struct layout_change {
    struct buffer moves;    /* sorted; every body has one */
    struct buffer build_id; /* the new one */
    bool had_moved;         /* whether an earlier packing kept bodies, whose addresses other code may get now */
    const char *warning;    /* of what could not follow the bodies; or NULL */
};

/* Empty if it has none. */
struct contents image_build_id(const struct image *image);

/* The build ID that the module had before it was first packed. */
struct contents linked_build_id(const struct linked_module *module);

/* Writes `image`, which is `packed` or a debug file from before the change, to the empty `out`. The image is of no use
 * afterwards. */
int follow_bodies(const struct image *image, const struct image *packed, struct layout_change *change,
                  struct buffer *out);

#endif
