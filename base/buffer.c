#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static uint8_t *grow(struct buffer *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if (!buffer->bytes || needed > buffer->capacity) {
        size_t capacity = needed > 2 * buffer->capacity ? needed + 63 : 2 * buffer->capacity;
        uint8_t *bytes = realloc(buffer->bytes, capacity);
        if (!bytes) {
            buffer->failed = true;
            return NULL;
        }
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->bytes[buffer->size] = 0;
    return buffer->bytes + buffer->size - size;
}

void prefault(void *memory, size_t size) {
    enum { WORTHWHILE = 16 << 10, PAGE_BYTES = 4096 };
    uintptr_t start = align_up((uintptr_t)memory, PAGE_BYTES);
    if (memory && size >= WORTHWHILE)
        madvise((void *)start, align_down((uintptr_t)memory + size, PAGE_BYTES) - start, MADV_POPULATE_WRITE);
}

void *allocate_array(size_t count, size_t size) {
    enum { LARGE = 64 << 10 };
    void *array = calloc(count + 1, size);
    if (count * size >= LARGE)
        prefault(array, count * size);
    return array;
}

void *buffer_make_room(struct buffer *buffer, size_t size) {
    enum { LARGE = 1 << 20 };
    uint8_t *added = grow(buffer, size);
    if (size >= LARGE)
        prefault(added, size);
    return added;
}

void *buffer_extend(struct buffer *buffer, size_t size) {
    void *added = buffer_make_room(buffer, size);
    return added ? memset(added, 0, size) : NULL;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    uint8_t *added = grow(buffer, size);
    if (added && size)
        memcpy(added, bytes, size);
}

void buffer_append32(struct buffer *buffer, uint32_t value) {
    buffer_append(buffer, &value, sizeof value);
}

void buffer_append64(struct buffer *buffer, uint64_t value) {
    buffer_append(buffer, &value, sizeof value);
}

void buffer_append_varint(struct buffer *buffer, uint64_t value) {
    uint8_t bytes[VARINT_MAX_SIZE];
    buffer_append(buffer, bytes, (size_t)(put_varint(bytes, value) - bytes));
}

void buffer_append_string(struct buffer *buffer, const char *string) {
    buffer_append(buffer, string, strlen(string) + 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    char brief[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(brief, sizeof brief, format, arguments);
    va_end(arguments);
    char *added = (char *)grow(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (added && (size_t)length < sizeof brief) {
        memcpy(added, brief, (size_t)length);
    } else if (added) {
        va_start(arguments, format);
        vsnprintf(added, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
}

void buffer_free(struct buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
