/* Little-endian and LEB128 fields, read with bounds. Freestanding: page-in uses it. */
#ifndef THAW_BASE_BYTES_H
#define THAW_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { VARINT_MAX_SIZE = 10 };

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t align_down(uint64_t value, uint64_t alignment) {
    return value & ~(alignment - 1);
}

static inline uint32_t load32(const void *from) {
    uint32_t value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t load64(const void *from) {
    uint64_t value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

static inline void store32(void *to, uint32_t value) {
    __builtin_memcpy(to, &value, sizeof value);
}

static inline void store64(void *to, uint64_t value) {
    __builtin_memcpy(to, &value, sizeof value);
}

/* Returns the byte after the number. */
static inline uint8_t *put_varint(uint8_t *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

/* Reading past the end yields zeros and sets `failed`, so a parser checks once, after a run of reads. */
struct reader {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size) {
    return (struct reader){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t reader_left(const struct reader *reader) {
    return (size_t)(reader->end - reader->at);
}

/* NULL past the end. */
static inline const uint8_t *read_bytes(struct reader *reader, uint64_t size) {
    if (size > reader_left(reader)) {
        reader->at = reader->end;
        reader->failed = true;
        return NULL;
    }
    const uint8_t *bytes = reader->at;
    if (size) /* an empty reader may hold a null pointer */
        reader->at += size;
    return bytes;
}

static inline uint8_t read8(struct reader *reader) {
    if (reader->at < reader->end)
        return *reader->at++;
    reader->failed = true;
    return 0;
}

static inline uint32_t read32(struct reader *reader) {
    const uint8_t *bytes = read_bytes(reader, 4);
    return bytes ? load32(bytes) : 0;
}

static inline uint64_t read64(struct reader *reader) {
    const uint8_t *bytes = read_bytes(reader, 8);
    return bytes ? load64(bytes) : 0;
}

static inline uint64_t read_varint(struct reader *reader) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

/* A NUL-terminated string, borrowed from the input; "" on failure. */
static inline const char *read_string(struct reader *reader) {
    const char *string = (const char *)reader->at;
    while (read8(reader)) {
    }
    return reader->failed ? "" : string;
}

#endif
