/*
 * LLVM's assembly, indexed by line. The text is regular because LLVM printed all of it: inline assembly too has been
 * parsed, so its macros are expanded and its syntax is AT&T.
 */
#ifndef THAW_AOTC_EMIT_LISTING_H
#define THAW_AOTC_EMIT_LISTING_H

#include "aotc/compilation.h"

#include <string.h>

#define NO_LINE NAME_ABSENT

struct span {
    const char *text;
    size_t length;
};

enum line_kind {
    LINE_NOTE, /* makes no code: comments, line numbers, or a whole section of debug information */
    LINE_LABEL,
    LINE_SECTION,
    LINE_DIRECTIVE,
    LINE_INSTRUCTION,
};

struct line {
    struct span all; /* without its newline */
    uint32_t method; /* whose code or switch table it is part of, or NO_METHOD */
    uint8_t kind;
    bool is_inline; /* comes from inline assembly */
    bool is_switch_table;
};

struct listing {
    struct line *lines;
    uint32_t count;
    struct name_map labels; /* to their lines */
};

/* Borrows the text. Also notes in each method where its code is. */
int listing_read(struct compilation *job, const char *text, size_t size, struct listing *out);
void listing_free(struct listing *listing);

static inline bool span_starts(struct span span, const char *prefix) {
    return span.length >= strlen(prefix) && memcmp(span.text, prefix, strlen(prefix)) == 0;
}

static inline bool span_is(struct span span, const char *text) {
    return span.length == strlen(text) && span_starts(span, text);
}

static inline bool span_has(struct span span, const char *text) {
    return memmem(span.text, span.length, text, strlen(text));
}

static inline struct span span_from(struct span span, const char *start) {
    return (struct span){start, (size_t)(span.text + span.length - start)};
}

/* See is_one_of(). */
bool span_is_one_of(struct span span, const char *patterns);

/* Returns the line's mnemonic or directive, and leaves what follows in `operands`. */
struct span line_word(const struct line *line, struct span *operands);

/* Takes the next symbol off the front of `rest`, without its quotes. Skips registers, numbers and @modifiers. */
bool next_symbol(struct span *rest, struct span *symbol);

struct span label_name(const struct line *line);

/* The definition that `name` or `.Lname$local` stands for, or NULL. Leaves the plain name in `name`. */
const struct symbol *find_symbol(const struct compilation *job, struct span *name);

/* The line that defines `name` as a place in some method's code, other than as the method's own symbol; or NULL. */
const struct line *find_code_label(const struct compilation *job, const struct listing *listing, struct span name);

/* The passes that work on a listing: inline_assembly.c, content.c and split.c. */
void pin_odd_assembly(struct compilation *job, const struct listing *listing);
void hash_contents(struct compilation *job, const struct listing *listing);
void split_methods(const struct compilation *job, const struct listing *listing, struct buffer *out);

#endif
