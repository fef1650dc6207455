/*
 * The separate debug file of a module that is being packed. It is found where gdb would look, and a new one that
 * matches the packed module is put where gdb will look. The old one is never lost.
 */
#ifndef THAW_AOTC_LINK_DEBUG_FILE_H
#define THAW_AOTC_LINK_DEBUG_FILE_H

#include "aotc/link/pack.h"

/* The caller sets the first three, and the rest starts as {0}. */
struct debug_file {
    const char *module, *output;
    const char *given; /* a file or a folder to try first, or NULL */

    struct buffer link;           /* the name in the module's .gnu_debuglink */
    struct buffer path, contents; /* of the old file; empty if none was found */
    struct buffer tree;           /* the folder in whose .build-id it lies */
    struct buffer new_path, backup_path;
    bool needs_link; /* false if tools found the old file without one */
    bool was_there;  /* the new file, from an earlier run */
};

/* Call it before the module is packed. To find none is a failure only if one was given. */
int debug_file_find(struct debug_file *file, const struct linked_module *module);

/* Writes the new file, if there is an old one. Fills `module` with the packed module, linked to that file or to none.
 */
int debug_file_write(struct debug_file *file, struct pack_result *packed, struct profile *keep, struct buffer *module);

/* Undoes debug_file_write(). */
void debug_file_withdraw(const struct debug_file *file);

/* Tells the user what was written, or what names are missing. */
void debug_file_report(const struct debug_file *file, const struct layout_change *change);

void debug_file_free(struct debug_file *file);

#endif
