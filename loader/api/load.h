/* What a load reads, and what it asks the JIT to compile. */
#ifndef THAW_LOADER_API_LOAD_H
#define THAW_LOADER_API_LOAD_H

#include "format/product.h"
#include "loader/input/runtimes.h"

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
    enum product product;
    enum load_attempt attempt;
    const struct load_source *sources; /* if there are several, they are IR, and are merged */
    size_t source_count;
    const thaw_load_options *options;
    const struct buffer *flags;    /* strings, each with its NUL */
    const struct runtime *runtime; /* the newest that the compile may inline from, or NULL */
    bool is_ir;                    /* the input is IR, whatever its name says */
    bool keeps_linkonce;           /* keep linkonce definitions that nothing uses after optimisation */
    bool is_for_load;              /* which can be tried again, so the object may be lazy */
};

/* Checks and copies a caller's options. `name` is the default for theirs. */
int read_load_options(const char *name, const thaw_load_options *given, thaw_load_options *options);

#endif
