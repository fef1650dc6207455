/* A packed record to checked tokens. */
#include "format/record.h"
#include "format/workspace.h"

#include <limits.h>

uint32_t record_checksum(uint32_t method_index, const uint8_t *bytes, size_t size) {
    return (uint32_t)crc32_z(method_index, bytes, size);
}

static unsigned at_most_uint(size_t size) {
    return size < UINT_MAX ? (unsigned)size : UINT_MAX;
}

size_t record_expand(const uint8_t *record, size_t size, uint32_t method_index, struct dictionary dictionary,
                     void *workspace, uint8_t *tokens, size_t capacity) {
    struct workspace memory = {workspace, EXPAND_WORKSPACE_SIZE};
    z_stream stream = workspace_stream(&memory);
    if (size < RECORD_CHECKSUM_SIZE || inflateInit2(&stream, -MAX_WBITS) != Z_OK ||
        (dictionary.size && inflateSetDictionary(&stream, dictionary.bytes, (unsigned)dictionary.size) != Z_OK))
        return 0;
    stream.next_in = record + RECORD_CHECKSUM_SIZE;
    stream.avail_in = at_most_uint(size - RECORD_CHECKSUM_SIZE);
    stream.next_out = tokens;
    stream.avail_out = at_most_uint(capacity);
    if (inflate(&stream, Z_FINISH) != Z_STREAM_END ||
        load32(record) != record_checksum(method_index, tokens, stream.total_out))
        return 0;
    return stream.total_out;
}
