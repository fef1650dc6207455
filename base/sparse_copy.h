/*
 * A copy of a large file that holds only the pages which its reader wants. It has an address for every byte, so the
 * reader can point into it as into a mapping, and a byte that is absent reads as zero. What is needed only briefly is
 * read through a small window instead. Unlike a mapping, it cannot crash the process when the file is cut short.
 *
 * A failure is kept for sparse_copy_check(), so that a reader checks once. Until then it gets zeros.
 */
#ifndef THAW_BASE_SPARSE_COPY_H
#define THAW_BASE_SPARSE_COPY_H

#include "base/bytes.h"

#include <sys/stat.h>

enum { SPARSE_WINDOW_SIZE = 32 << 10, SPARSE_WINDOW_COUNT = 2 };

struct sparse_copy {
    const char *path;
    uint8_t *bytes;
    size_t size;

    int descriptor, error;
    struct stat opened;
    struct window {
        size_t start, end;
        uint8_t *bytes;
    } windows[SPARSE_WINDOW_COUNT];
    uint8_t pages[]; /* of enum page_state */
};

/* Takes over the descriptor, unless memory has run out and it returns NULL. Borrows `path`, which is for messages. */
struct sparse_copy *sparse_copy_open(const char *path, int descriptor, const struct stat *status);
void sparse_copy_close(struct sparse_copy *copy);

/* The rest takes a NULL copy too, which stands for bytes that are all in memory. */

/* Marks some of the copy's bytes for sparse_copy_fill(), which reads neighbours together. */
void sparse_copy_want(struct sparse_copy *copy, const uint8_t *bytes, size_t size, bool is_lasting);
void sparse_copy_fill(struct sparse_copy *copy);
/* Gives back the pages that were not wanted as lasting. */
void sparse_copy_shrink(struct sparse_copy *copy);

/* Returns where some of the copy's bytes can be read, until the next use of that window. */
const uint8_t *sparse_copy_peek(struct sparse_copy *copy, unsigned window, const uint8_t *bytes, size_t size);

/* Fails if a read has failed, or the file has changed since it was opened. */
int sparse_copy_check(const struct sparse_copy *copy);

#endif
