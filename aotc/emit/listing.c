#include "aotc/emit/listing.h"

#include "base/strings.h"

#include <stdlib.h>

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool starts_symbol(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.';
}

static bool continues_symbol(char c) {
    return starts_symbol(c) || (c >= '0' && c <= '9') || c == '$';
}

bool span_is_one_of(struct span span, const char *patterns) {
    char word[32] = "";
    memcpy(word, span.text, span.length < sizeof word ? span.length : sizeof word - 1);
    return is_one_of(word, patterns);
}

struct span line_word(const struct line *line, struct span *operands) {
    const char *at = line->all.text, *end = at + line->all.length;
    while (at < end && is_blank(*at))
        at++;
    struct span word = {at, 0};
    while (at < end && !is_blank(*at))
        at++;
    word.length = (size_t)(at - word.text);
    while (at < end && is_blank(*at))
        at++;
    *operands = span_from(line->all, at);
    return word;
}

bool next_symbol(struct span *rest, struct span *symbol) {
    const char *at = rest->text, *end = at + rest->length;
    while (at < end && *at != '#') {
        const char *start = at++;
        if (*start == '"') {
            while (at < end && *at != '"')
                at += *at == '\\' && at + 1 < end ? 2 : 1;
            *symbol = (struct span){start + 1, (size_t)(at - start - 1)};
            *rest = span_from(*rest, at + (at < end));
            return true;
        }
        if (*start == '%' || *start == '@' || (continues_symbol(*start) && *start != '$'))
            while (at < end && continues_symbol(*at))
                at++;
        if (starts_symbol(*start)) {
            *symbol = (struct span){start, (size_t)(at - start)};
            *rest = span_from(*rest, at);
            return true;
        }
    }
    return false;
}

struct span label_name(const struct line *line) {
    struct span rest = line->all, name = {rest.text, 0};
    next_symbol(&rest, &name);
    return name;
}

const struct symbol *find_symbol(const struct compilation *job, struct span *name) {
    static const char prefix[] = ".L", suffix[] = "$local";
    size_t added = strlen(prefix) + strlen(suffix);
    if (name->length > added && span_starts(*name, prefix) &&
        span_is(span_from(*name, name->text + name->length - strlen(suffix)), suffix))
        *name = (struct span){name->text + strlen(prefix), name->length - added};
    uint32_t index = name_map_find(&job->symbol_indexes, name->text, name->length);
    return index == NAME_ABSENT ? NULL : &BUFFER_ITEMS(&job->symbols, struct symbol)[index];
}

const struct line *find_code_label(const struct compilation *job, const struct listing *listing, struct span name) {
    uint32_t index = name_map_find(&listing->labels, name.text, name.length);
    if (index == NO_LINE || listing->lines[index].method == NO_METHOD || listing->lines[index].is_switch_table)
        return NULL;
    return find_symbol(job, &name) ? NULL : &listing->lines[index];
}

static enum line_kind classify(const struct line *line) {
    struct span operands, word = line_word(line, &operands);
    if (!word.length || word.text[0] == '#')
        return LINE_NOTE;
    if (word.text == line->all.text) {
        struct span rest = line->all, name;
        return next_symbol(&rest, &name) && span_starts(rest, ":") ? LINE_LABEL : LINE_DIRECTIVE;
    }
    if (word.text[0] != '.')
        return LINE_INSTRUCTION;
    if (span_is(word, ".loc") || span_is(word, ".file") || span_is(word, ".cfi_sections"))
        return LINE_NOTE;
    bool switches =
        span_is(word, ".section") || span_is(word, ".text") || span_is(word, ".data") || span_is(word, ".bss");
    return switches ? LINE_SECTION : LINE_DIRECTIVE;
}

struct scan {
    struct compilation *job;
    struct buffer lines;
    struct name_map labels;
    uint32_t method, last_method, section_line;
    bool in_inline, in_switch_table;
};

static struct line *line_at(const struct scan *scan, uint32_t index) {
    return &BUFFER_ITEMS(&scan->lines, struct line)[index];
}

static void scan_label(struct scan *scan, uint32_t index) {
    struct line *line = line_at(scan, index);
    struct span label = label_name(line), name = label;
    name_map_add(&scan->labels, label.text, label.length, index);
    if (scan->method == NO_METHOD && span_starts(label, ".LJTI")) {
        scan->in_switch_table = scan->last_method != NO_METHOD;
        struct line *alignment = index ? line - 1 : line;
        if (scan->in_switch_table && span_starts(alignment->all, "\t.p2align")) {
            alignment->is_switch_table = true;
            alignment->method = scan->last_method;
        }
        return;
    }
    const struct symbol *symbol = line->is_inline ? NULL : find_symbol(scan->job, &name);
    if (!symbol || symbol->method == NO_METHOD)
        return;
    struct method *method = method_at(scan->job, symbol->method);
    if (name.length != label.length) {
        method->has_local_alias = true;
    } else if (scan->method == NO_METHOD) {
        scan->method = scan->last_method = symbol->method;
        method->first_line = index;
        method->section_line = scan->section_line;
    }
}

static bool ends_method(const struct scan *scan, const struct line *line) {
    struct span operands, name;
    return line->kind == LINE_DIRECTIVE && !line->is_inline && span_is(line_word(line, &operands), ".size") &&
           next_symbol(&operands, &name) && span_is(name, method_at(scan->job, scan->method)->symbol);
}

static void scan_line(struct scan *scan, uint32_t index) {
    struct line *line = line_at(scan, index);
    line->kind = classify(line);
    if (line->kind == LINE_NOTE && (span_starts(line->all, "\t#APP") || span_starts(line->all, "\t#NO_APP")))
        scan->in_inline = span_starts(line->all, "\t#APP");
    line->is_inline = scan->in_inline;
    if (scan->in_switch_table)
        scan->in_switch_table = span_starts(line->all, "\t.long");
    if (line->kind == LINE_SECTION)
        scan->section_line = index;
    if (line->kind == LINE_LABEL)
        scan_label(scan, index);
    line->is_switch_table = scan->in_switch_table;
    line->method = scan->in_switch_table ? scan->last_method : scan->method;
    if (scan->method != NO_METHOD && ends_method(scan, line)) {
        method_at(scan->job, scan->method)->end_line = index;
        scan->method = NO_METHOD;
    }
}

/* Debug information is most of the text when there is any, and needs no change. It runs to the next section. */
static const char *end_of_debug_section(const char *at, const char *end) {
    for (const char *next; (next = memchr(at + 1, '\n', (size_t)(end - at - 1))); at = next)
        if (classify(&(struct line){.all = {at + 1, (size_t)(next - at - 1)}}) == LINE_SECTION)
            break;
    return at;
}

static void scan_text(struct scan *scan, const char *at, const char *end) {
    for (const char *newline; at < end && (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1) {
        uint32_t index = (uint32_t)BUFFER_COUNT(&scan->lines, struct line);
        struct line *line = BUFFER_PUSH(&scan->lines, struct line);
        if (!line)
            return;
        line->all = (struct span){at, (size_t)(newline - at)};
        scan_line(scan, index);
        if (line->kind != LINE_SECTION || scan->method != NO_METHOD || !span_starts(line->all, "\t.section\t.debug_"))
            continue;
        at = newline + 1;
        newline = end_of_debug_section(newline, end);
        if (newline >= at && (line = BUFFER_PUSH(&scan->lines, struct line)))
            *line = (struct line){.all = {at, (size_t)(newline - at)}, .method = NO_METHOD, .kind = LINE_NOTE};
    }
}

int listing_read(struct compilation *job, const char *text, size_t size, struct listing *out) {
    if (size >= UINT32_MAX)
        return fail(THAW_ELIMIT, "%s: makes over 4 GiB of assembly, the most for one object; split it", job->name);
    struct scan scan = {.job = job, .method = NO_METHOD, .last_method = NO_METHOD, .section_line = NO_LINE};
    scan_text(&scan, text, text + size);
    struct listing listing = {BUFFER_ITEMS(&scan.lines, struct line), (uint32_t)BUFFER_COUNT(&scan.lines, struct line),
                              scan.labels};
    int status = scan.lines.failed || scan.labels.failed ? fail_out_of_memory() : 0;
    for (uint32_t i = 0; !status && i < method_count(job); i++)
        if (!method_at(job, i)->end_line || method_at(job, i)->section_line == NO_LINE)
            status = fail(THAW_EUNSUPPORTED, "%s: cannot find the code of %s in LLVM's output; rename the function",
                          job->name, method_at(job, i)->record.name);
    if (status)
        listing_free(&listing);
    else
        *out = listing;
    return status;
}

void listing_free(struct listing *listing) {
    free(listing->lines);
    name_map_free(&listing->labels);
    *listing = (struct listing){0};
}
