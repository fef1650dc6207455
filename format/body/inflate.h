/*
 * Raw deflate streams (RFC 1951), as zlib writes them. Freestanding.
 *
 * zlib's own inflate would do, but page-in would then keep 45 KiB of its code and tables resident, and a copy of the
 * dictionary in its window. This one is a tenth of that, and matches straight into the dictionary.
 */
#ifndef THAW_FORMAT_BODY_INFLATE_H
#define THAW_FORMAT_BODY_INFLATE_H

#include "format/body/record.h"

/* Reads at most `size` bytes. Returns the number written, or 0 if the stream is malformed or needs more room. */
size_t inflate_raw(const uint8_t *stream, size_t size, struct dictionary dictionary, uint8_t *out, size_t capacity);

#endif
