#include "format/fingerprint.h"

#include "base/hash.h"

#include <string.h>

enum { KIND_MASK = 0x3f, HAS_NAME = 0x40, IS_LOCAL = 0x80 };

_Static_assert(sizeof(struct fingerprint_pair) == 8, "part of the format");

uint32_t fingerprint_key(enum fingerprint_kind kind, uint64_t identity) {
    return (uint32_t)hash_word(hash_word(0, kind), identity);
}

uint32_t fingerprint_symbol_key(enum fingerprint_kind kind, const char *symbol, size_t length, unsigned level) {
    return fingerprint_key(kind, hash_word(hash_bytes(0, symbol, length), level));
}

struct fingerprint merged_file_fingerprint(const char *source) {
    const char *slash = strrchr(source, '/'), *file = slash ? slash + 1 : source;
    return (struct fingerprint){FINGERPRINT_MERGED, true,
                                .pair.key = fingerprint_symbol_key(FINGERPRINT_MERGED, file, strlen(file), 0)};
}

void fingerprint_write(struct buffer *out, const struct fingerprint *fingerprint) {
    uint8_t head =
        (uint8_t)(fingerprint->kind | (fingerprint->is_local ? IS_LOCAL : 0) | (fingerprint->name ? HAS_NAME : 0));
    buffer_append(out, &head, 1);
    buffer_append(out, &fingerprint->pair, sizeof fingerprint->pair);
    if (fingerprint->name)
        buffer_append_string(out, fingerprint->name);
}

bool fingerprint_read(struct reader *reader, struct fingerprint *out, const char **stored) {
    if (!reader_left(reader))
        return false;
    uint8_t head = read8(reader);
    *stored = (const char *)read_bytes(reader, sizeof out->pair);
    const char *name = head & HAS_NAME ? read_string(reader) : NULL;
    reader->failed |= (head & KIND_MASK) >= FINGERPRINT_KIND_COUNT;
    if (reader->failed)
        return false;
    *out = (struct fingerprint){.kind = head & KIND_MASK, .is_local = head & IS_LOCAL, .name = name};
    memcpy(&out->pair, *stored, sizeof out->pair);
    return true;
}
