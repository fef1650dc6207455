/* Takes from an `ar` archive the members that define wanted symbols, as a linker does. Uses libelf. */
#ifndef THAW_FORMAT_ARCHIVE_H
#define THAW_FORMAT_ARCHIVE_H

#include "base/name_map.h"

struct archive {
    const char *file;
    const uint8_t *bytes;
    size_t size;
    struct Elf *elf, *member; /* the last one found, which owns its name */
    struct name_map members;  /* each symbol's, as an offset */
    uint8_t *taken;           /* a flag for each place where a member's header could start */
};

struct archive_member {
    const char *name; /* valid until the next member is found */
    const uint8_t *bytes;
    size_t size;
};

bool archive_has_magic(const void *bytes, size_t size);

/* Borrows `file`, which is for messages, and `bytes`. */
int archive_open(const char *file, const void *bytes, size_t size, struct archive *out);
void archive_close(struct archive *archive);

/* Leaves `out->bytes` NULL if no member defines the symbol, or that one has been taken. */
int archive_take(struct archive *archive, const char *symbol, struct archive_member *out);

#endif
