/* The sorted table in an .eh_frame_hdr, which leads an unwinder from a PC to its FDE. */
#ifndef THAW_AOTC_LINK_UNWIND_H
#define THAW_AOTC_LINK_UNWIND_H

#include "base/buffer.h"
#include "format/image.h"

struct unwind_row {
    uint64_t start, fde;
};

struct unwind_table {
    uint64_t frames;    /* the address of .eh_frame */
    struct buffer rows; /* by start */
};

/* Reads the table that PT_GNU_EH_FRAME points to. Free `out->rows`, also after a failure. */
int unwind_read(const struct image *image, struct unwind_table *out);

/* The first row that starts at or after the address; NULL if there is none. */
const struct unwind_row *unwind_row_from(const struct unwind_table *table, uint64_t address);

size_t unwind_size(const struct unwind_table *table);

/* `bytes` are meant for `address`. */
void unwind_write(const struct unwind_table *table, uint8_t *bytes, uint64_t address);

#endif
