/* Looks at the functions in bitcode without parsing them. https://llvm.org/docs/BitCodeFormat.html has the encoding. */
#ifndef THAW_AOTC_EMBED_BITSTREAM_H
#define THAW_AOTC_EMBED_BITSTREAM_H

#include "base/buffer.h"

struct function_glance {
    uint32_t size;
    bool has_odd_constants; /* such as inline assembly and the addresses of labels */
};

/* Appends a glance for each body, in their order. False if the bitcode is not as expected, or if any function or call
 * has the string attribute `unwanted`. */
bool glance_at_functions(const uint8_t *bitcode, size_t size, const char *unwanted, struct buffer *glances);

#endif
