/*
 * A *manifest* lists all that one run of clang learnt from outside: each file that it read, each path at which it found
 * nothing, each variable, and its own program and libraries. While every such *observation* holds, clang would give the
 * same output again, so it need not run.
 *
 * A dependency file would not do. It omits where a header was looked for in vain, so it misses one that newly shadows
 * another or satisfies a __has_include, and it omits how the driver chose a GCC installation.
 */
#ifndef THAW_JIT_PROTOCOL_MANIFEST_H
#define THAW_JIT_PROTOCOL_MANIFEST_H

#include "base/digest.h"

/* jit/helper/observer.c appends its observations to the descriptor that this variable gives. */
#define OBSERVER_VARIABLE "THAW_OBSERVER_LOG"

enum observation_kind {
    OBSERVED_PATH,  /* what is there and, if that is a file, its contents */
    OBSERVED_STAMP, /* the same for a listed folder or a program, which is known only by its stamp */
    OBSERVED_VARIABLE,
    OBSERVED_CHANCE, /* something that no later look can confirm, such as the time or a pipe */
};

/* In a manifest, each is followed by the path or the variable's name, and a NUL. They are not aligned. */
struct observation {
    uint32_t kind;
    int32_t found; /* a file's type or a negated errno value; for a variable, whether it is set */
    /* A hash of the inode, size and times. 0 if the file could change and keep them: see stamp_of(). */
    uint64_t stamp;
    struct digest contents;
};

/* Calls none of the functions that observer.c replaces. */
struct observation observe(enum observation_kind kind, const char *name);

/* Relative paths start from the working folder. An empty manifest never holds. */
bool manifest_holds(struct reader manifest);

#endif
