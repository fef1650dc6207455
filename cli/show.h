/* Text that comes from files and processes, made fit for a terminal and for JSON. */
#ifndef THAW_CLI_SHOW_H
#define THAW_CLI_SHOW_H

#include "base/buffer.h"

/* These append valid UTF-8 with no control character. Any other byte is spelled \xNN, in JSON too. */
void show_name(struct buffer *out, const char *name);
/* Demangles a C++ name, where libstdc++ is installed. */
void show_symbol(struct buffer *out, const char *symbol);
/* Demangles each name that is in single quotes. */
void show_message(struct buffer *out, const char *message);
/* Appends the text as a JSON string, with its quotes. */
void show_json(struct buffer *out, const char *name);

static inline const char *shown(const struct buffer *text) {
    return text->size ? (const char *)text->bytes : "";
}

void print_name(const char *name);
void print_json_string(const char *name);
/* An array of the strings, each of which has its NUL. */
void print_json_strings(const struct buffer *strings);

/* Such as "312 B" or "1.5 KiB". */
struct size_text {
    char text[24];
};
struct size_text size_text(uint64_t size);

#endif
