/* Small predicates and measures of strings. */
#ifndef THAW_BASE_STRINGS_H
#define THAW_BASE_STRINGS_H

#include "base/patterns.h"

#include <stdbool.h>
#include <string.h>

static inline bool same_text(const char *text, const char *other) {
    return strcmp(text, other) == 0;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && same_text(text + length - tail, suffix);
}

/* 0 if the text has none. */
static inline size_t byte_order_mark_size(const void *text, size_t size) {
    return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* The size of a first line that starts with `#!`, without its newline; 0 if the text has none. */
static inline size_t shebang_size(const void *text, size_t size) {
    const char *end = size >= 2 && memcmp(text, "#!", 2) == 0 ? memchr(text, '\n', size) : text;
    return end ? (size_t)(end - (const char *)text) : size;
}

/* Returns the length without the final newlines, for `%.*s`. */
static inline int trimmed_length(const char *message) {
    size_t length = strlen(message);
    while (length && message[length - 1] == '\n')
        length--;
    return (int)length;
}

#endif
