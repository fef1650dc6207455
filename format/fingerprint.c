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

uint32_t declaration_key(const char *symbol) {
    return fingerprint_symbol_key(FINGERPRINT_IMPORT, symbol, strlen(symbol), 1);
}

uint32_t static_key(uint64_t function, const char *name) {
    return fingerprint_key(FINGERPRINT_STATIC, hash_bytes(function, name, strlen(name)));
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

uint32_t included_file_key(const char *name) {
    return fingerprint_symbol_key(FINGERPRINT_HEADER, name, strlen(name), 0);
}

struct fingerprint_pair included_file_place(const struct included_file *file) {
    uint32_t folders = file->folders[0] | (uint32_t)file->folders[1] << 16;
    uint64_t identity = hash_word((uint64_t)file->pair.key << 32 | file->pair.value, folders);
    return (struct fingerprint_pair){fingerprint_key(FINGERPRINT_HEADER, identity), folders};
}

void included_file_write(struct buffer *out, const struct included_file *file) {
    fingerprint_write(out, &(struct fingerprint){FINGERPRINT_HEADER, true, file->pair, NULL});
    fingerprint_write(out, &(struct fingerprint){FINGERPRINT_HEADER, true, included_file_place(file), file->name});
}

bool included_file_read(struct reader *reader, struct included_file *out) {
    struct fingerprint previous = {0}, next;
    for (const char *stored; fingerprint_read(reader, &next, &stored); previous = next) {
        if (previous.kind != FINGERPRINT_HEADER || next.kind != FINGERPRINT_HEADER)
            continue;
        *out = (struct included_file){previous.pair, {(uint16_t)next.pair.value, next.pair.value >> 16}, next.name};
        if (included_file_place(out).key == next.pair.key)
            return true;
    }
    return false;
}
