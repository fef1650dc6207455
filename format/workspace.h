/* Serves zlib's allocations from a caller's block of memory, all of which is free again when the stream is dropped. */
#ifndef THAW_FORMAT_WORKSPACE_H
#define THAW_FORMAT_WORKSPACE_H

#include "format/bytes.h"

#define ZLIB_CONST
#include <zlib.h>

struct workspace {
    uint8_t *next;
    size_t left;
};

static inline void *workspace_take(void *opaque, unsigned count, unsigned item_size) {
    struct workspace *workspace = opaque;
    size_t size = align_up((size_t)count * item_size, 16);
    if (size > workspace->left)
        return NULL;
    workspace->next += size;
    workspace->left -= size;
    return workspace->next - size;
}

static inline void workspace_keep(void *opaque, void *memory) {
    (void)opaque;
    (void)memory;
}

static inline z_stream workspace_stream(struct workspace *workspace) {
    return (z_stream){.zalloc = workspace_take, .zfree = workspace_keep, .opaque = workspace};
}

#endif
