/* Matches a word against a list. */
#ifndef THAW_BASE_PATTERNS_H
#define THAW_BASE_PATTERNS_H

#include <stdbool.h>
#include <string.h>

/* `patterns` are separated by single spaces. One that ends in `*` is a prefix. */
static inline bool is_one_of(const char *text, const char *patterns) {
    while (*patterns) {
        size_t length = strcspn(patterns, " ");
        bool prefix = patterns[length - 1] == '*';
        if (strncmp(text, patterns, length - prefix) == 0 && (prefix || !text[length]))
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

#endif
