/*
 * Learns which headers a source file includes, so that a patch can tell which files a changed one concerns. Debug
 * information would not do: it has only the headers from which a file takes types or code, and its macros cost much
 * more than clang's list of dependencies. Nothing here uses LLVM.
 */
#ifndef THAW_AOTC_DESCRIBE_HEADERS_H
#define THAW_AOTC_DESCRIBE_HEADERS_H

#include "base/command.h"

/* Like command_capture(), for clang's driver or `clang -cc1` and one source. If clang succeeds, appends the headers'
 * fingerprints. A dependency file that the command asks for is written as usual. `is_listed` is false for IR and for
 * preprocessed source. */
int capture_with_headers(struct command *clang, const char *source, struct streams streams, int *exit_status,
                         struct buffer *fingerprints, bool *is_listed);

#endif
