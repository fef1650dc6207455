/*
 * Runs clang so that it tells all that a patch must know of a source: types by debug information, and headers and
 * layouts by other ways. The fingerprints of those two travel at the end of the bitcode, and so are cached with it.
 * Nothing here uses LLVM.
 */
#ifndef THAW_AOTC_DESCRIBE_FRONT_END_H
#define THAW_AOTC_DESCRIBE_FRONT_END_H

#include "base/command.h"

/* Like command_capture(), for clang's driver or `clang -cc1`. That is to write the bitcode of `source` to `file`, or if
 * that is NULL, to the output of `streams`. */
int run_describing(struct command *clang, const char *source, const char *file, struct streams streams,
                   int *exit_status);

/* A byte that may have COVERS_SOURCE, and then the fingerprints. Empty for other bitcode. */
struct reader attached_fingerprints(const void *bitcode, size_t size);

#endif
