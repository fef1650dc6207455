/* What `thaw inspect` finds in an object or a linked module, apart from how it is shown. */
#ifndef THAW_CLI_INSPECT_CENSUS_H
#define THAW_CLI_INSPECT_CENSUS_H

#include "format/linked_file.h"
#include "format/object.h"

#define CENSUS_PARTS(X)                                                                                                \
    X(bodies, "bodies")                                                                                                \
    X(store, "store")                                                                                                  \
    X(dictionary, "dictionary")                                                                                        \
    X(stubs, "stubs")                                                                                                  \
    X(table, "table")                                                                                                  \
    X(other_code, "pinned and native code")                                                                            \
    X(constants, "constants")                                                                                          \
    X(data, "data")                                                                                                    \
    X(unwind, "unwind records")                                                                                        \
    X(relocations, "relocations")                                                                                      \
    X(symbols, "symbols")                                                                                              \
    X(descriptions, "method descriptions")                                                                             \
    X(debug, "debug information")                                                                                      \
    X(other, "headers, padding and other")

enum census_part {
#define X(name, text) CENSUS_##name,
    CENSUS_PARTS(X)
#undef X
        CENSUS_PART_COUNT
};

struct census_method {
    const char *name, *source;
    const char *state; /* movable in an object, mapped or packed in a module, or pinned */
    enum pin_reason pin;
    uint32_t size;
    uint32_t stored_size; /* of its record in a module's store */
    bool is_local;
};

struct census {
    const char *kind; /* object, mapped or packed */
    uint64_t file_size;
    struct buffer methods; /* struct census_method, the largest first */
    struct census_share {
        uint64_t file_size, memory_size;
    } parts[CENSUS_PART_COUNT];
    uint64_t packed_raw_size; /* the packed bodies as they are when resident, with labels and unwind records */

    struct buffer file;
    struct object object;
    struct linked_module module;
};

/* Also checks every record of a module. Free `out` also after a failure. */
int census_take(const char *path, struct census *out);
void census_free(struct census *census);

#endif
