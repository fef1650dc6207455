/* A growable byte array. Running out of memory sets `failed` and drops later appends, so a writer checks once. */
#ifndef THAW_BASE_BUFFER_H
#define THAW_BASE_BUFFER_H

#include "base/bytes.h"

/* Starts as {0}. Once it holds anything, a NUL follows the last byte, so it also serves as a string. */
struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed;
};

/* Adds `size` zero bytes and returns the first, or NULL. Earlier pointers into the buffer become invalid. */
void *buffer_extend(struct buffer *buffer, size_t size);
/* The same, for bytes that the caller fills. */
void *buffer_make_room(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append32(struct buffer *buffer, uint32_t value);
void buffer_append64(struct buffer *buffer, uint64_t value);
void buffer_append_varint(struct buffer *buffer, uint64_t value);
/* Appends the NUL too. */
void buffer_append_string(struct buffer *buffer, const char *string);
/* Appends no NUL. */
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_free(struct buffer *buffer);

/* Faults in memory that is about to be written. One system call for all its pages costs half as much as their faults.
 */
void prefault(void *memory, size_t size);
/* calloc(), for an array that is about to be filled. NULL only if memory has run out. */
void *allocate_array(size_t count, size_t size);

/* A buffer as an array of one type. */
#define BUFFER_PUSH(buffer, type) ((type *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_ITEMS(buffer, type) ((type *)(buffer)->bytes)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
/* `item` points to each in turn. The buffer must not grow meanwhile. */
#define FOR_EACH(type, item, buffer)                                                                                   \
    for (__typeof__(type) *(item) = BUFFER_ITEMS(buffer, type);                                                        \
         (item) && (uint8_t *)(item) < (buffer)->bytes + (buffer)->size; (item)++)

#endif
