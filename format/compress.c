/* Tokens to a packed record. Apart from expand.c, so that a program which only pages in links no zlib. */
#include "format/record.h"

#define ZLIB_CONST
#include <zlib.h>

/* Serves zlib's allocations. All of it is free again when the stream is dropped. */
struct workspace {
    uint8_t *next;
    size_t left;
};

static void *workspace_take(void *opaque, unsigned count, unsigned item_size) {
    struct workspace *workspace = opaque;
    size_t size = align_up((size_t)count * item_size, 16);
    if (size > workspace->left)
        return NULL;
    workspace->next += size;
    workspace->left -= size;
    return workspace->next - size;
}

static void workspace_keep(void *opaque, void *memory) {
    (void)opaque;
    (void)memory;
}

size_t record_compress(const uint8_t *tokens, size_t size, uint32_t method_index, struct dictionary dictionary,
                       enum compress_effort effort, void *workspace, uint8_t *out) {
    /* zlib clears tables in proportion to these two, which would dwarf the work on a small body. */
    enum { LOOKAHEAD = 262, BEST_MEMORY_LEVEL = 8 };
    int window_bits = 10;
    while (window_bits < MAX_WBITS && (size_t)1 << window_bits < size + dictionary.size + LOOKAHEAD)
        window_bits++;
    bool best = effort == COMPRESS_BEST;
    int memory_level = best ? BEST_MEMORY_LEVEL : window_bits - 8;

    struct workspace memory = {workspace, COMPRESS_WORKSPACE_SIZE};
    z_stream stream = {.zalloc = workspace_take, .zfree = workspace_keep, .opaque = &memory};
    if (deflateInit2(&stream, best ? Z_BEST_COMPRESSION : 4, Z_DEFLATED, -window_bits, memory_level,
                     Z_DEFAULT_STRATEGY) != Z_OK ||
        (dictionary.size && deflateSetDictionary(&stream, dictionary.bytes, (unsigned)dictionary.size) != Z_OK))
        return 0;
    stream.next_in = tokens;
    stream.avail_in = (unsigned)size;
    stream.next_out = out + RECORD_CHECKSUM_SIZE;
    stream.avail_out = (unsigned)(record_packed_bound(size) - RECORD_CHECKSUM_SIZE);
    if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
        return 0;
    store32(out, record_checksum(method_index, tokens, size));
    return RECORD_CHECKSUM_SIZE + stream.total_out;
}
