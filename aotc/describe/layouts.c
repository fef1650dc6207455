#include "aotc/describe/layouts.h"

#include "base/hash.h"
#include "base/name_map.h"
#include "base/strings.h"
#include "format/fingerprint.h"

#include <ctype.h>

/* Keeps these keys apart from those of debug information, whose values differ. */
enum { PRINTED = 1 };

struct span {
    const char *start, *end;
};

static size_t length_of(struct span span) {
    return (size_t)(span.end - span.start);
}

/* Returns the span's end if it lacks the text. */
static const char *find(struct span span, const char *text) {
    const char *found = memmem(span.start, length_of(span), text, strlen(text));
    return found ? found : span.end;
}

static struct span take_line(struct span *text) {
    struct span line = {text->start, find(*text, "\n")};
    text->start = line.end + (line.end < text->end);
    return line;
}

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

bool may_print(const struct command *clang) {
    for (size_t i = 1; i < command_count(clang); i++)
        if (is_one_of(command_word(clang, i), "-fdump-* --show-includes -load -fplugin=* -fpass-plugin=*"))
            return true;
    return false;
}

void ask_for_layouts(struct command *clang) {
    bool is_front_end = command_count(clang) > 1 && same_text(command_word(clang, 1), "-cc1");
    command_add_quoted(clang, is_front_end ? "-fdump-record-layouts-canonical -fdump-vtable-layouts"
                                           : "-Xclang -fdump-record-layouts-canonical -Xclang -fdump-vtable-layouts");
}

void copy_for_layouts(const struct command *clang, struct command *out) {
    out->words.failed = clang->words.failed;
    for (size_t i = 0, count = command_count(clang); i < count; i++) {
        const char *word = command_word(clang, i);
        bool is_escape = same_text(word, "-Xclang") && i + 1 < count;
        if (!is_one_of(command_word(clang, i + is_escape), "-fdump-* -fpass-plugin=*"))
            command_add(out, word);
    }
    command_add_quoted(out, "-o /dev/null");
    ask_for_layouts(out);
}

/* ---- Reading what clang printed ---- */

/* Leaves out the words that do not bear on a layout. */
static uint64_t hash_words(uint64_t hash, struct span text) {
    for (const char *at = text.start, *end; at < text.end; at = end) {
        for (end = at + 1; is_word_character(*at) && end < text.end && is_word_character(*end);)
            end++;
        char word[sizeof "__restrict"] = "";
        if ((size_t)(end - at) < sizeof word)
            memcpy(word, at, (size_t)(end - at));
        if (*at != ' ' && !is_one_of(word, "struct class const volatile restrict __restrict"))
            hash = hash_bytes(hash, at, (size_t)(end - at));
    }
    return hash;
}

/* A type without a name is printed as "(unnamed at FILE:LINE:COLUMN)", which any edit may move. */
static uint64_t hash_member(uint64_t hash, struct span line) {
    const char *position = find(line, " at "), *closing = memrchr(position, ')', (size_t)(line.end - position));
    if (!closing)
        return hash_words(hash, line);
    return hash_words(hash_words(hash, (struct span){line.start, position}), (struct span){closing, line.end});
}

/* The standard library's types stay as they are, and native code cannot share one that has no name. */
static bool is_of_interest(struct span name) {
    return length_of(name) && !starts_with(name.start, "std::") && !starts_with(name.start, "__") &&
           find(name, "(") == name.end;
}

static void record(enum fingerprint_kind kind, struct span name, uint64_t value, struct buffer *fingerprints) {
    struct buffer text = {0};
    buffer_append(&text, name.start, length_of(name));
    uint32_t key = fingerprint_key(kind, hash_bytes(PRINTED, name.start, length_of(name)));
    fingerprint_write(fingerprints,
                      &(struct fingerprint){kind, false, {key, (uint32_t)value}, (const char *)text.bytes});
    fingerprints->failed |= text.failed;
    buffer_free(&text);
}

/* The lines are "0 | struct NAME", "OFFSET | TYPE MEMBER" for each, and "| [sizeof=SIZE, ...". */
static void record_members(struct span text, struct buffer *fingerprints) {
    struct span name = take_line(&text);
    name.start = find(name, "| ") < name.end ? find(name, "| ") + strlen("| ") : name.end;
    if (starts_with(name.start, "struct ") || starts_with(name.start, "class ") || starts_with(name.start, "union "))
        name.start = find(name, " ") + 1;
    if (!is_of_interest(name))
        return;
    uint64_t hash = 0;
    text.end = find((struct span){find(text, "[sizeof="), text.end}, ",");
    while (length_of(text))
        hash = hash_member(hash, take_line(&text));
    record(FINGERPRINT_LAYOUT, name, hash, fingerprints);
}

/* The lines are "NAME' (N entries)." and "INDEX | TYPE METHOD(PARAMETERS)" for each. Those types are spelt as in the
 * source, so they count only where they tell overloads apart. */
static void record_virtual_methods(struct span text, struct buffer *fingerprints) {
    struct span name = take_line(&text);
    name.end = find(name, "' (");
    if (!is_of_interest(name))
        return;
    uint64_t hash = 0;
    for (struct span rest = text; length_of(rest);) {
        struct span line = take_line(&rest), method = {find(line, "("), find(line, "(")};
        while (method.start > line.start && method.start[-1] != ' ')
            method.start--;
        bool is_overloaded = memmem(rest.start, length_of(rest), method.start, length_of(method) + 1);
        hash = hash_words(hash, (struct span){line.start, find(line, "|")});
        hash = hash_words(hash, is_overloaded ? (struct span){method.start, line.end} : method);
    }
    record(FINGERPRINT_VIRTUALS, name, hash, fingerprints);
}

/* An empty line ends each description. */
static void record_each(const char *printed, const char *heading, void (*record_one)(struct span, struct buffer *),
                        struct buffer *fingerprints) {
    for (const char *at = printed; (at = strstr(at, heading));) {
        const char *end = strstr(at += strlen(heading), "\n\n");
        record_one((struct span){at, end ? end : strchr(at, 0)}, fingerprints);
    }
}

void record_layouts(const char *printed, struct buffer *fingerprints) {
    record_each(printed, "\n*** Dumping AST Record Layout\n", record_members, fingerprints);
    record_each(printed, "\nVTable indices for '", record_virtual_methods, fingerprints);
}

/* ---- Beside debug information ---- */

/* Without scopes and a template's arguments, which the two spell differently. */
static struct span bare_name(const char *name) {
    struct span bare = {name, strchrnul(name, '<')};
    const char *colon = memrchr(name, ':', length_of(bare));
    bare.start = colon ? colon + 1 : name;
    return bare;
}

/* A printed name does not show that a type, or a template's argument, belongs to one file or function, and others may
 * use the name too. Where debug information has such a type or template, that alone counts. */
void merge_fingerprints(struct reader taken, struct buffer *fingerprints, size_t first) {
    struct name_map ambiguous = {0};
    struct buffer kept = {0};
    struct reader described =
        reader_over(first ? fingerprints->bytes + first : fingerprints->bytes, fingerprints->size - first);
    struct fingerprint one;
    for (const char *stored; fingerprint_read(&described, &one, &stored);)
        if (one.kind == FINGERPRINT_LAYOUT && one.name && (one.is_local || strchr(one.name, '<')))
            name_map_add(&ambiguous, bare_name(one.name).start, length_of(bare_name(one.name)), 0);
    for (const char *stored; fingerprint_read(&taken, &one, &stored);) {
        struct span name = bare_name(one.kind != FINGERPRINT_HEADER && one.name ? one.name : "");
        if (!length_of(name) || name_map_find(&ambiguous, name.start, length_of(name)) == NAME_ABSENT)
            fingerprint_write(&kept, &one);
    }
    buffer_append(fingerprints, kept.bytes, kept.size);
    fingerprints->failed |= ambiguous.failed || kept.failed;
    name_map_free(&ambiguous);
    buffer_free(&kept);
}
