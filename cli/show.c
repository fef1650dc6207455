#include "cli/show.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Characters that steer a terminal or reorder the text around them. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x061c || (code >= 0x200b && code <= 0x200f) ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* The size of the harmless, well-formed UTF-8 character at `text`, or 0. */
static size_t printable_size(const uint8_t *text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf8 ? 4 : 0;
    uint32_t code = size == 1 ? *text : *text & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool valid = code >= smallest[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return valid && !is_control(code) ? size : 0;
}

static void escape(struct buffer *out, const char *name, bool json) {
    for (const uint8_t *at = (const uint8_t *)name; *at;) {
        size_t size = printable_size(at);
        if (json && (!size || *at == '"' || *at == '\\'))
            buffer_append(out, "\\", 1);
        if (size)
            buffer_append(out, at, size);
        else
            buffer_printf(out, "\\x%02x", *at);
        at += size ? size : 1;
    }
}

void show_name(struct buffer *out, const char *name) {
    escape(out, name, false);
}

void show_json(struct buffer *out, const char *name) {
    buffer_append(out, "\"", 1);
    escape(out, name, true);
    buffer_append(out, "\"", 1);
}

/* libstdc++ is not linked, since `thaw run` shares its process with the program. To be freed; NULL if it is no C++. */
static char *demangle(const char *symbol) {
    static char *(*demangler)(const char *, char *, size_t *, int *);
    static bool has_looked;
    if (strncmp(symbol, "_Z", 2) != 0)
        return NULL;
    void *library = has_looked ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    has_looked = true;
    if (library)
        demangler = (__typeof__(demangler))dlsym(library, "__cxa_demangle");
    return demangler ? demangler(symbol, NULL, NULL, NULL) : NULL;
}

void show_symbol(struct buffer *out, const char *symbol) {
    char *name = demangle(symbol);
    show_name(out, name ? name : symbol);
    free(name);
}

void show_message(struct buffer *out, const char *message) {
    char *copy = strdup(message);
    out->failed |= !copy;
    for (char *rest = copy; rest;) {
        show_symbol(out, strsep(&rest, "'"));
        buffer_append(out, "'", rest != NULL);
    }
    free(copy);
}

static void print_shown(void (*show)(struct buffer *, const char *), const char *name) {
    struct buffer text = {0};
    show(&text, name);
    fputs(shown(&text), stdout);
    buffer_free(&text);
}

void print_name(const char *name) {
    print_shown(show_name, name);
}

void print_json_string(const char *name) {
    print_shown(show_json, name);
}

void print_json_strings(const struct buffer *strings) {
    putchar('[');
    for (struct reader list = reader_over(strings->bytes, strings->size); reader_left(&list);) {
        print_json_string(read_string(&list));
        fputs(reader_left(&list) ? ", " : "", stdout);
    }
    putchar(']');
}

struct size_text size_text(uint64_t size) {
    struct size_text result;
    if (size < 1024)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", size);
    else if (size < 1 << 20)
        snprintf(result.text, sizeof result.text, "%.1f KiB", (double)size / 1024);
    else
        snprintf(result.text, sizeof result.text, "%.*f MiB", size < 100 << 20 ? 2 : 0, (double)size / (1 << 20));
    return result;
}
