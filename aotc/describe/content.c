/*
 * Hashes each method's assembly so that the hash changes when the method would behave differently, and not otherwise.
 *
 * LLVM numbers labels and anonymous constants through the whole file, and debug information adds labels. So a label
 * counts only where it is used: a place in code as the number of lines before it in its method, and a constant, such
 * as a string, a switch table or an exception table, as its contents.
 */
#include "aotc/emit/listing.h"
#include "base/hash.h"

#include <stdlib.h>

enum { NESTING_LIMIT = 64 };

enum progress { UNSEEN, UNDER_WAY, KNOWN };

/* What a line of the listing contributes to a hash. Only the lines of labels use it. */
struct meaning {
    uint64_t hash;
    enum progress progress;
};

struct hasher {
    const struct compilation *job;
    const struct listing *listing;
    struct meaning *meanings;
    const struct line *constant; /* the innermost that is being hashed */
    unsigned nesting;
    bool shallow;           /* leaves out what constants refer to */
    uint64_t all_constants; /* 0 until needed */
};

static uint64_t hash_line(struct hasher *hasher, uint64_t hash, const struct line *line);

static bool starts_constant(const struct line *line) {
    if (line->kind != LINE_LABEL || (line->method != NO_METHOD && !line->is_switch_table))
        return false;
    return !span_is_one_of(line->all, ".Ltmp* .Lcst_* .Lttbase* .Laction_*");
}

static bool counts(const struct line *line) {
    if (line->kind == LINE_NOTE || line->kind == LINE_LABEL)
        return false;
    return (line->method != NO_METHOD && !line->is_switch_table) || !span_starts(line->all, "\t.p2align");
}

static bool ends_constant(const struct line *line) {
    struct span operands;
    return line->kind == LINE_SECTION || starts_constant(line) ||
           (line->kind == LINE_DIRECTIVE &&
            !span_is_one_of(line_word(line, &operands),
                            ".byte .short .long .quad .zero .fill .ascii .asciz .base64 .uleb128 .sleb128 .p2align"));
}

static uint64_t hash_constant(struct hasher *hasher, const struct line *label) {
    const struct line *end = hasher->listing->lines + hasher->listing->count;
    uint64_t hash = 0;
    const struct line *line = label + 1;
    while (line < end && (line->kind == LINE_LABEL || span_starts(line->all, "\t.type"))) /* its `$local` alias */
        line++;
    const struct line *outer = hasher->constant;
    hasher->constant = label;
    for (; line < end && !ends_constant(line); line++)
        hash = hash_line(hasher, hash, line);
    hasher->constant = outer;
    return hash;
}

/* Returns a hash to use for constants that form a cycle or a long chain. A change to any constant changes it. */
static uint64_t hash_all_constants(struct hasher *hasher) {
    if (hasher->all_constants)
        return hasher->all_constants;
    hasher->shallow = true;
    for (uint32_t i = 0; i < hasher->listing->count; i++)
        if (starts_constant(&hasher->listing->lines[i]))
            hasher->all_constants = hash_word(hasher->all_constants, hash_constant(hasher, &hasher->listing->lines[i]));
    hasher->shallow = false;
    return hasher->all_constants;
}

static uint64_t hash_label(struct hasher *hasher, uint32_t index) {
    const struct line *line = &hasher->listing->lines[index];
    struct meaning *meaning = &hasher->meanings[index];
    /* A switch table's items are relative to the table, which is no cycle. */
    if (line == hasher->constant || (hasher->shallow && starts_constant(line)))
        return 0;
    if (meaning->progress == KNOWN)
        return meaning->hash;
    if (meaning->progress == UNDER_WAY || hasher->nesting == NESTING_LIMIT)
        return hash_all_constants(hasher);
    meaning->progress = UNDER_WAY;
    hasher->nesting++;
    *meaning = (struct meaning){hash_constant(hasher, line), KNOWN};
    hasher->nesting--;
    return meaning->hash;
}

static uint64_t hash_symbol(struct hasher *hasher, uint64_t hash, struct span name) {
    const struct symbol *symbol = find_symbol(hasher->job, &name);
    if (symbol && symbol->variable)
        return hash_bytes(hash, symbol->variable, strlen(symbol->variable));
    uint32_t label = symbol ? NO_LINE : name_map_find(&hasher->listing->labels, name.text, name.length);
    if (label == NO_LINE || !span_starts(name, ".L"))
        hash = hash_bytes(hash, name.text, name.length);
    return label == NO_LINE ? hash : hash_word(hash, hash_label(hasher, label));
}

static uint64_t hash_line(struct hasher *hasher, uint64_t hash, const struct line *line) {
    if (!counts(line))
        return hash;
    struct span rest, name, word = line_word(line, &rest);
    if (line->kind == LINE_SECTION) /* its name holds the method's index */
        return hash_bytes(hash, word.text, word.length);
    if (span_starts(word, ".asci") || span_is(word, ".base64"))
        return hash_bytes(hash, line->all.text, line->all.length);
    const char *done = word.text;
    for (; next_symbol(&rest, &name); done = rest.text)
        hash = hash_symbol(hasher, hash_bytes(hash, done, (size_t)(name.text - done)), name);
    rest = span_from(line->all, done);
    return hash_bytes(hash, rest.text, rest.length);
}

static void number_places(const struct hasher *hasher) {
    uint64_t position = 0;
    for (uint32_t i = 0; i < hasher->listing->count; i++) {
        const struct line *line = &hasher->listing->lines[i];
        if (starts_constant(line) ||
            (line->method != NO_METHOD && method_at(hasher->job, line->method)->first_line == i))
            position = 0;
        else if (line->kind == LINE_LABEL)
            hasher->meanings[i] = (struct meaning){position, KNOWN};
        position += counts(line);
    }
}

void hash_contents(struct compilation *job, const struct listing *listing) {
    struct hasher hasher = {job, listing, .meanings = calloc(listing->count + 1, sizeof(struct meaning))};
    if (!hasher.meanings) {
        job->out_of_memory = true;
        return;
    }
    number_places(&hasher);
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        uint64_t hash = 0;
        for (uint32_t line = method->first_line; line < method->end_line; line++)
            hash = hash_line(&hasher, hash, &listing->lines[line]);
        method->record.content_hash = hash;
    }
    for (uint32_t i = 0; i < variable_count(job); i++) {
        struct variable *variable = variable_at(job, i);
        uint32_t label = name_map_find(&listing->labels, variable->symbol, strlen(variable->symbol));
        variable->record.content_hash = label == NO_LINE ? 0 : hash_label(&hasher, label);
    }
    free(hasher.meanings);
}
