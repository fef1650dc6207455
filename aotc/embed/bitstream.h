/* Looks at the functions in bitcode without parsing them. https://llvm.org/docs/BitCodeFormat.html has the encoding. */
#ifndef THAW_AOTC_EMBED_BITSTREAM_H
#define THAW_AOTC_EMBED_BITSTREAM_H

#include "base/buffer.h"

struct function_summary {
    uint32_t size;
    bool has_odd_constants; /* such as inline assembly and the addresses of labels */
};

/* Appends a summary for each body, in order. Returns false if the bitcode is not as expected, or if any function or
 * call has the string attribute `unwanted`. */
bool summarise_functions(const uint8_t *bitcode, size_t size, const char *unwanted, struct buffer *summaries);

#endif
