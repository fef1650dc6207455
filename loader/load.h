/* Loading, apart from compiling: jit/ passes in the function that does that. */
#ifndef THAW_LOADER_LOAD_H
#define THAW_LOADER_LOAD_H

#include "format/buffer.h"

#include <thaw/thaw.h>

struct load_source {
    const char *name;
    const void *bytes;
    size_t size;
    bool is_file; /* `name` is its path */
};

struct compile_job {
    struct load_source source;
    const thaw_load_options *options;
    const struct buffer *flags; /* strings, each with its NUL */
    bool is_ir;                 /* whatever its name says */
    bool wants_text;            /* of the IR, in place of an object */
};

typedef int compile_function(const struct compile_job *job, struct buffer *out, struct buffer *warnings);

/* Loads the file at `path`, or else the bytes. */
int load_module(const char *path, const void *bytes, size_t size, const thaw_load_options *given,
                compile_function *compile, thaw_module **out);

#endif
