/* Tokens to a packed record. It is separate from expand.c, so that a program which only pages in links no zlib. */
#include "format/body/record.h"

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

static bool start_stream(z_stream *stream, struct workspace *memory, int level, int window_bits, int memory_level,
                         struct dictionary dictionary) {
    *stream = (z_stream){.zalloc = workspace_take, .zfree = workspace_keep, .opaque = memory};
    return deflateInit2(stream, level, Z_DEFLATED, -window_bits, memory_level, Z_DEFAULT_STRATEGY) == Z_OK &&
           (!dictionary.size || deflateSetDictionary(stream, dictionary.bytes, (unsigned)dictionary.size) == Z_OK);
}

static size_t write_record(z_stream *stream, const uint8_t *tokens, size_t size, uint32_t method_index, uint8_t *out) {
    stream->next_in = tokens;
    stream->avail_in = (unsigned)size;
    stream->next_out = out + RECORD_CHECKSUM_SIZE;
    stream->avail_out = (unsigned)(record_packed_bound(size) - RECORD_CHECKSUM_SIZE);
    if (deflate(stream, Z_FINISH) != Z_STREAM_END)
        return 0;
    store32(out, record_checksum(method_index, tokens, size));
    return RECORD_CHECKSUM_SIZE + stream->total_out;
}

size_t record_compress(const uint8_t *tokens, size_t size, uint32_t method_index, struct dictionary dictionary,
                       void *workspace, uint8_t *out) {
    /* zlib clears tables in proportion to the window and the memory level, which is slow for a small body. */
    enum { LOOKAHEAD = 262, QUICK_LEVEL = 4 };
    int window_bits = 10;
    while (window_bits < MAX_WBITS && (size_t)1 << window_bits < size + dictionary.size + LOOKAHEAD)
        window_bits++;
    struct workspace memory = {workspace, COMPRESS_WORKSPACE_SIZE};
    z_stream stream;
    bool started = start_stream(&stream, &memory, QUICK_LEVEL, window_bits, window_bits - 8, dictionary);
    return started ? write_record(&stream, tokens, size, method_index, out) : 0;
}

/* Hashing a dictionary takes several times as long as copying a stream that has done so. */
struct compressor {
    z_stream primed;
    struct workspace memory;
    _Alignas(16) uint8_t for_primed[COMPRESS_WORKSPACE_SIZE], for_copy[COMPRESS_WORKSPACE_SIZE];
};
_Static_assert(sizeof(struct compressor) <= COMPRESSOR_SIZE, "callers allocate it");

bool compressor_prime(struct compressor *compressor, struct dictionary dictionary) {
    /* The best level's own search gains a thousandth, and is slow on repetitive code. */
    enum { MEMORY_LEVEL = 8, GOOD_LENGTH = 32, LONGEST_MATCH = 258, CHAIN_LIMIT = 256 };
    compressor->memory = (struct workspace){compressor->for_primed, COMPRESS_WORKSPACE_SIZE};
    return start_stream(&compressor->primed, &compressor->memory, Z_BEST_COMPRESSION, MAX_WBITS, MEMORY_LEVEL,
                        dictionary) &&
           deflateTune(&compressor->primed, GOOD_LENGTH, LONGEST_MATCH, LONGEST_MATCH, CHAIN_LIMIT) == Z_OK;
}

size_t record_compress_best(const uint8_t *tokens, size_t size, uint32_t method_index, struct compressor *compressor,
                            uint8_t *out) {
    compressor->memory = (struct workspace){compressor->for_copy, COMPRESS_WORKSPACE_SIZE};
    z_stream stream;
    return deflateCopy(&stream, &compressor->primed) == Z_OK ? write_record(&stream, tokens, size, method_index, out)
                                                             : 0;
}
