/*
 * The pointers in an image's data. Each is either the addend of a RELA relocation or, with RELR or with no relocation,
 * the word itself.
 */
#ifndef THAW_AOTC_LINK_POINTERS_H
#define THAW_AOTC_LINK_POINTERS_H

#include "base/buffer.h"
#include "format/image.h"

struct pointers {
    const struct image *image;
    struct buffer relocations; /* the relative ones, as Elf64_Rela *, by address */
};

/* Free `out->relocations`, also after a failure. */
int pointers_open(const struct image *image, struct pointers *out);

/* Copy `count` pointers, as 8-byte words. False if the file does not hold them. */
bool pointers_read(const struct pointers *pointers, uint64_t address, size_t count, void *words);
bool pointers_write(const struct pointers *pointers, uint64_t address, size_t count, const void *words);

/* Both are about `count` pointers that lie `stride` bytes apart. Returns whether RELR relocations cover them all. */
bool pointers_are_optional(const struct pointers *pointers, uint64_t first, size_t stride, size_t count);

/* Makes ld.so relocate only those optional pointers that are `relocated`, whichever it did before. Sets `relocated` for
 * the few that cannot be left out. */
void pointers_select(const struct pointers *pointers, uint64_t first, size_t stride, size_t count, bool *relocated);

#endif
