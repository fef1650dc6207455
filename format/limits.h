/* The most that Thaw takes, far above what real programs bring. docs/reference/limits.md says what lies past each. */
#ifndef THAW_FORMAT_LIMITS_H
#define THAW_FORMAT_LIMITS_H

#include <stdint.h>

/* Code reaches no farther, so neither a section nor a common symbol may be larger. */
#define OBJECT_SECTION_LIMIT (UINT64_C(1) << 31)

enum {
    METHOD_COUNT_LIMIT = 1 << 22, /* of one object, load or linked module */
    BODY_SIZE_LIMIT = 16 << 20,
    BODY_ALIGN_LOG2_LIMIT = 12,
    CODE_ALIGNMENT_LIMIT = 2 << 20, /* of the code and constants that are loaded, whose padding is written out */
    FACTS_SIZE_LIMIT = 1 << 30,     /* inflated */
    STORE_SIZE_LIMIT = 1 << 30,
    PROFILE_SIZE_LIMIT = 1 << 30,
};

/* Deflate cannot do better than this, so a false size cannot ask for much more memory than the file has. */
enum { BEST_DEFLATE_RATIO = 1032 };

/* Reports THAW_ELIMIT through base/error.h. */
#define fail_too_many_methods(file)                                                                                    \
    fail(THAW_ELIMIT, "%s: has more than %d methods, the most for one module; split it", file, METHOD_COUNT_LIMIT)

#endif
