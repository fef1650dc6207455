/* What a load reads, and what it asks the JIT to compile. */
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

/* A lazy object imports too much, so a load that cannot bind one is tried again with less laziness. */
enum load_attempt { TRY_AS_ASKED, TRY_READING_EVERYTHING, TRY_EAGERLY };

struct compile_job {
    enum load_attempt attempt;
    struct load_source source;
    const thaw_load_options *options;
    const struct buffer *flags; /* strings, each with its NUL */
    bool is_ir;                 /* the input is IR, whatever its name says */
    bool wants_text;            /* return the IR as text, in place of an object */
    bool keeps_linkonce;        /* keep linkonce definitions that nothing uses after optimisation */
};

#endif
