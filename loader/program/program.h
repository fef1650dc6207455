/*
 * Makes the module that `thaw run` loads the executable, as far as symbols go. The steps are ld.so's own:
 *
 *     program_open_libraries()    maps the libraries, and holds their constructors back
 *     program_note_definitions()  once the program is linked, notes what it defines
 *     program_bind()              puts that first in ld.so's scope, and binds the loaded libraries to it
 *     program_start_libraries()   runs the constructors
 *
 * A load that fails before program_bind() may be tried again. None of this is for use under the loader's lock.
 */
#ifndef THAW_LOADER_PROGRAM_PROGRAM_H
#define THAW_LOADER_PROGRAM_PROGRAM_H

#include "format/program.h"
#include "loader/link/link.h"

static inline bool is_program(const thaw_load_options *options) {
    return options->flags & LOAD_AS_PROGRAM;
}

/* This thread's room for the link's thread-local data in the executable's block. NULL if the link is no program, or
 * its data does not fit. */
static inline uint8_t *program_tls_room(const struct link *link) {
    const struct area *area = &link->areas[AREA_TLS];
    bool fits = area->size <= PROGRAM_TLS_SIZE && area->alignment <= PROGRAM_TLS_ALIGNMENT;
    return is_program(link->options) && fits ? ((const struct program_start *)link->options->user)->tls_room : NULL;
}

/* After the last object has been added. `paths` is an array of strings, each with a slash. */
int program_open_libraries(struct link *link, const struct buffer *paths);
int program_note_definitions(struct link *link);
int program_bind(const struct piece *piece);
void program_start_libraries(struct piece *piece);

#endif
