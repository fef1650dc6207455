/* Loading, apart from compiling: jit/ passes in the function that does that. */
#ifndef THAW_LOADER_API_LOAD_H
#define THAW_LOADER_API_LOAD_H

#include "base/buffer.h"

#include <thaw/thaw.h>

struct load_source {
    const char *name;
    const void *bytes;
    size_t size;
    bool is_file;         /* `name` is its path */
    const char *language; /* that of -x, or NULL */
};

struct load_compiler;

struct compile_job {
    struct load_compiler *compiler;
    struct load_source source;
    const thaw_load_options *options;
    const struct buffer *flags; /* strings, each with its NUL */
    bool is_ir;                 /* whatever its name says */
    bool wants_text;            /* of the IR, in place of an object */
    bool keeps_linkonce;        /* even those definitions that nothing uses once it is optimised */
};

/* The compiler of one load, and what it needs to decide whether a load that failed is worth another try. */
struct load_compiler {
    int (*compile)(const struct compile_job *job, struct buffer *out, struct buffer *warnings);
    enum { TRY_AS_ASKED, TRY_READING_EVERYTHING, TRY_EAGERLY } attempt;
    uint32_t
        unbound_snapshots; /* set by the loader if symbols could not be bound: the flags of the objects' snapshots */
};

/* Loads the file at `path`, or else the bytes. */
int load_module(const char *path, const void *bytes, size_t size, const thaw_load_options *given,
                struct load_compiler *compiler, thaw_module **out);

#endif
