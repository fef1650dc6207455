#include "format/unit.h"

#include "base/error.h"
#include "base/name_map.h"
#include "format/body/record.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define UNIT_MAGIC UINT32_C(0x55574854) /* "THWU" */

enum { SITE_TO_LABELS = 0x80 };

_Static_assert(METHOD_COUNT_LIMIT <= 1 << UNIT_INDEX_BITS, "every method has a key");

/* Strings are stored once, since an inline function's long name recurs in many lists. */
struct writer {
    struct buffer strings, fields;
    struct name_map offsets;
};

/* Returns the string's offset in `strings`, to which it is appended unless `offsets` has it. Borrows the string. */
static uint32_t intern_string(struct name_map *offsets, struct buffer *strings, const char *string) {
    uint32_t end = (uint32_t)strings->size, offset = name_map_add(offsets, string, strlen(string), end);
    if (offset == end)
        buffer_append_string(strings, string);
    return offset;
}

static void write_string(struct writer *writer, const char *string) {
    buffer_append_varint(&writer->fields, intern_string(&writer->offsets, &writer->strings, string));
}

static void write_method(struct writer *writer, const struct unit_method *method) {
    struct buffer *fields = &writer->fields;
    write_string(writer, method->name);
    write_string(writer, method->signature);
    buffer_append64(fields, method->content_hash);
    buffer_append64(fields, method->assumed_hash);
    const uint32_t numbers[] = {method->flags,       method->pin,        method->size,         method->align_log2,
                                method->label_count, method->site_count, method->inlined_count};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_append_varint(fields, numbers[i]);
    for (uint32_t i = 0, previous = 0; i < method->site_count; previous = method->sites[i++].offset) {
        uint8_t kind = method->sites[i].type | (method->sites[i].to_labels ? SITE_TO_LABELS : 0);
        buffer_append_varint(fields, method->sites[i].offset - previous);
        buffer_append(fields, &kind, 1);
    }
    for (uint32_t i = 0; i < method->inlined_count; i++)
        write_string(writer, method->inlined[i]);
    if (method->flags & UNIT_MERGED) {
        write_string(writer, method->origin.name);
        write_string(writer, method->origin.source);
    }
}

static void write_fields(struct writer *writer, const struct unit *unit) {
    uint64_t site_count = 0, inlined_count = 0;
    for (uint32_t i = 0; i < unit->method_count; i++) {
        site_count += unit->methods[i].site_count;
        inlined_count += unit->methods[i].inlined_count;
    }
    write_string(writer, unit->source);
    const uint64_t numbers[] = {unit->opt_level, unit->method_count, unit->variable_count, site_count, inlined_count};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_append_varint(&writer->fields, numbers[i]);
    for (uint32_t i = 0; i < unit->method_count; i++)
        write_method(writer, &unit->methods[i]);
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        write_string(writer, unit->variables[i].name);
        buffer_append_varint(&writer->fields, unit->variables[i].size);
        buffer_append64(&writer->fields, unit->variables[i].content_hash);
        buffer_append_varint(&writer->fields, unit->variables[i].flags);
    }
}

void unit_write(const struct unit *unit, struct buffer *out) {
    struct writer writer = {0};
    write_fields(&writer, unit);
    buffer_append32(out, UNIT_MAGIC);
    buffer_append32(out, UNIT_VERSION);
    buffer_append64(out, unit->id);
    buffer_append32(out, (uint32_t)writer.strings.size);
    buffer_append32(out, (uint32_t)writer.fields.size);
    buffer_append(out, writer.strings.bytes, writer.strings.size);
    buffer_append(out, writer.fields.bytes, writer.fields.size);
    buffer_append(out, &unit->coverage, 1);
    buffer_append_varint(out, unit->fingerprints_size);
    buffer_append(out, unit->fingerprints, unit->fingerprints_size);
    out->failed |= writer.strings.failed || writer.fields.failed || writer.offsets.failed ||
                   writer.strings.size + writer.fields.size > UINT32_MAX;
    buffer_free(&writer.strings);
    buffer_free(&writer.fields);
    name_map_free(&writer.offsets);
}

struct parser {
    struct reader fields;
    const char *strings; /* ends in a NUL */
    uint32_t strings_size;
    struct unit_site *sites; /* room for those that are still to come */
    const char **inlined;
    uint32_t sites_left, inlined_left;
};

static inline uint32_t read_at_most(struct parser *parser, uint64_t limit) {
    uint64_t value = read_varint(&parser->fields);
    if (value <= limit && value <= UINT32_MAX)
        return (uint32_t)value;
    parser->fields.failed = true;
    return 0;
}

static const char *read_name(struct parser *parser) {
    return parser->strings + read_at_most(parser, parser->strings_size - 1);
}

static void read_sites(struct parser *parser, struct unit_method *method) {
    struct reader fields = parser->fields; /* a copy can stay in registers */
    struct unit_site *sites = parser->sites;
    if (sites) {
        method->sites = sites;
        parser->sites += method->site_count;
    } else {
        method->encoded_sites = fields.at;
    }
    parser->sites_left -= method->site_count;
    uint64_t offset = 0, end = 0;
    for (uint32_t i = 0, count = method->site_count; i < count; i++) {
        uint64_t step = read_varint(&fields);
        uint8_t kind = read8(&fields);
        offset += step;
        fields.failed |= step > UINT32_MAX || offset < end;
        end = offset + sizeof(uint32_t);
        if (sites)
            sites[i] = (struct unit_site){(uint32_t)offset, kind & ~SITE_TO_LABELS, kind & SITE_TO_LABELS};
    }
    fields.failed |= end > method->size;
    read_bytes(&parser->fields, reader_left(&parser->fields) - reader_left(&fields));
    parser->fields.failed |= fields.failed;
}

uint8_t *put_unit_sites(uint8_t *to, const struct unit_method *method) {
    const uint8_t *at = method->encoded_sites;
    for (uint32_t count = method->site_count; count; count--) {
        uint64_t step = 0;
        for (unsigned shift = 0; step |= (uint64_t)(*at & 0x7f) << shift, *at++ & 0x80;)
            shift += 7;
        to = put_site(to, 0, (uint32_t)step, *at++ & SITE_TO_LABELS);
    }
    return to;
}

static void read_method(struct parser *parser, struct unit_method *method) {
    assert(parser->fields.at);
    method->name = read_name(parser);
    method->signature = read_name(parser);
    method->content_hash = read64(&parser->fields);
    method->assumed_hash = read64(&parser->fields);
    method->flags = read_at_most(parser, UNIT_ALL_FLAGS);
    method->pin = read_at_most(parser, PIN_REASON_COUNT - 1);
    method->size = read_at_most(parser, method->pin ? UINT32_MAX : BODY_SIZE_LIMIT);
    method->align_log2 = (uint8_t)read_at_most(parser, method->pin ? 63 : BODY_ALIGN_LOG2_LIMIT);
    method->label_count = read_at_most(parser, method->size < 4 ? 0 : BODY_SIZE_LIMIT / 8);
    method->site_count = read_at_most(parser, parser->sites_left);
    method->inlined_count = read_at_most(parser, parser->inlined_left);
    read_sites(parser, method);
    method->inlined = parser->inlined;
    parser->inlined_left -= method->inlined_count;
    for (uint32_t i = 0; i < method->inlined_count; i++)
        *parser->inlined++ = read_name(parser);
    if (method->flags & UNIT_MERGED) {
        method->origin.name = read_name(parser);
        method->origin.source = read_name(parser);
    }
}

/* All of a unit's arrays share one allocation, which starts at its methods. Returns false if there is no memory. */
static bool read_fields(struct parser *parser, struct unit *unit, bool with_sites) {
    /* Each item takes at least this many bytes, so a false count cannot ask for much more memory than the file has. */
    size_t size = reader_left(&parser->fields);
    unit->source = read_name(parser);
    unit->opt_level = (uint8_t)read_at_most(parser, 3);
    unit->method_count = read_at_most(parser, size / 25);
    unit->variable_count = read_at_most(parser, size / 11);
    parser->sites_left = read_at_most(parser, size / 2);
    parser->inlined_left = read_at_most(parser, size);
    struct unit_method *methods =
        allocate_array(unit->method_count * sizeof *unit->methods + unit->variable_count * sizeof *unit->variables +
                           parser->inlined_left * sizeof *parser->inlined +
                           (with_sites ? parser->sites_left : 0) * sizeof *parser->sites,
                       1);
    if (!methods)
        return false;
    struct unit_variable *variables = (struct unit_variable *)(methods + unit->method_count);
    parser->inlined = (const char **)(variables + unit->variable_count);
    parser->sites = with_sites ? (struct unit_site *)(parser->inlined + parser->inlined_left) : NULL;
    unit->methods = methods;
    unit->variables = variables;
    for (uint32_t i = 0; i < unit->method_count; i++)
        read_method(parser, &methods[i]);
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        variables[i].name = read_name(parser);
        variables[i].size = read_varint(&parser->fields);
        variables[i].content_hash = read64(&parser->fields);
        variables[i].flags = read_at_most(parser, UNIT_ALL_FLAGS);
    }
    return true;
}

static int damaged(const char *file) {
    return fail(THAW_EFORMAT, "%s: its description of its methods is cut or damaged; compile it again", file);
}

static bool read_fingerprints(struct reader *section, struct unit *unit) {
    unit->coverage = read8(section);
    unit->fingerprints_size = read_varint(section);
    unit->fingerprints = read_bytes(section, unit->fingerprints_size);
    if (section->failed || unit->coverage > COVERS_ALL)
        return false;
    struct reader reader = reader_over(unit->fingerprints, unit->fingerprints_size);
    struct fingerprint fingerprint;
    for (const char *stored; fingerprint_read(&reader, &fingerprint, &stored);)
        continue;
    return !reader.failed;
}

static int read_unit(const char *file, struct reader *section, struct unit *unit, bool with_sites) {
    uint32_t magic = read32(section), version = read32(section);
    if (magic != UNIT_MAGIC || !version)
        return damaged(file);
    if (version > UNIT_VERSION)
        return fail(THAW_EVERSION,
                    "%s: has format %" PRIu32 ", from a newer Thaw, and this one reads format %d; "
                    "upgrade Thaw or compile it again",
                    file, version, UNIT_VERSION);
    unit->version = (uint8_t)version;
    unit->id = read64(section);
    struct parser parser = {.strings_size = read32(section)};
    uint32_t fields_size = read32(section);
    parser.strings = (const char *)read_bytes(section, parser.strings_size);
    const uint8_t *fields = read_bytes(section, fields_size);
    if (!parser.strings || !fields || !parser.strings_size || parser.strings[parser.strings_size - 1] ||
        unit->id >> UNIT_ID_BITS || (version > 1 && !read_fingerprints(section, unit)))
        return damaged(file);
    parser.fields = reader_over(fields, fields_size);
    if (!read_fields(&parser, unit, with_sites))
        return fail_out_of_memory();
    if (parser.fields.failed || reader_left(&parser.fields) || parser.sites_left || parser.inlined_left)
        return damaged(file);
    return unit->method_count > METHOD_COUNT_LIMIT ? fail_too_many_methods(file) : 0;
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = ((const struct unit *)left)->id, b = ((const struct unit *)right)->id;
    return (a > b) - (a < b);
}

static bool are_twins(const struct unit *a, const struct unit *b) {
    if (strcmp(a->source, b->source) != 0 || a->method_count != b->method_count)
        return false;
    for (uint32_t i = 0; i < a->method_count; i++)
        if (a->methods[i].content_hash != b->methods[i].content_hash)
            return false;
    return true;
}

/* An id is a hash of its unit, so an object that is linked twice repeats one harmlessly. */
static int sort_units(const char *file, struct unit_list *list) {
    if (list->count > 1)
        qsort(list->units, list->count, sizeof *list->units, compare_ids);
    for (size_t i = 1; i < list->count; i++) {
        const struct unit *a = &list->units[i - 1], *b = &list->units[i];
        if (a->id == b->id && !are_twins(a, b))
            return fail(THAW_EFORMAT, "%s: the objects of %s and %s happen to share an id; rename either source file",
                        file, a->source, b->source);
    }
    return 0;
}

static int read_units(const char *file, const void *bytes, size_t size, bool with_sites, struct unit_list *out) {
    struct reader section = reader_over(bytes, size);
    struct buffer units = {0};
    int status = 0;
    while (!status && reader_left(&section)) {
        struct unit *unit = BUFFER_PUSH(&units, struct unit);
        status = unit ? read_unit(file, &section, unit, with_sites) : fail_out_of_memory();
    }
    struct unit_list list = {BUFFER_COUNT(&units, struct unit), BUFFER_ITEMS(&units, struct unit)};
    if (!status)
        status = sort_units(file, &list);
    if (status)
        unit_list_free(&list);
    else
        *out = list;
    return status;
}

int unit_list_parse(const char *file, const void *bytes, size_t size, struct unit_list *out) {
    return read_units(file, bytes, size, true, out);
}

int unit_list_skim(const char *file, const void *bytes, size_t size, struct unit_list *out) {
    return read_units(file, bytes, size, false, out);
}

void unit_list_free(struct unit_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->units[i].methods);
    free(list->units);
    *list = (struct unit_list){0};
}

const struct unit *unit_list_unit(const struct unit_list *list, uint64_t id) {
    struct unit wanted = {.id = id};
    return list->count ? bsearch(&wanted, list->units, list->count, sizeof wanted, compare_ids) : NULL;
}

const struct unit_method *unit_list_find(const struct unit_list *list, uint64_t key, const struct unit **unit) {
    uint32_t index = key & ((UINT32_C(1) << UNIT_INDEX_BITS) - 1);
    const struct unit *found = unit_list_unit(list, key >> UNIT_INDEX_BITS);
    if (!found || index >= found->method_count)
        return NULL;
    if (unit)
        *unit = found;
    return &found->methods[index];
}

/* A merged unit has no fingerprints of any other kind. */
bool unit_has_merged(const struct unit *unit, const char *source) {
    struct reader reader = reader_over(unit->fingerprints, unit->fingerprints_size);
    struct fingerprint one, wanted = merged_file_fingerprint(source ? source : "");
    for (const char *stored; fingerprint_read(&reader, &one, &stored) && one.kind == FINGERPRINT_MERGED;)
        if (!source || one.pair.key == wanted.pair.key)
            return true;
    return false;
}

/* Whether the text ends in a mangled identifier: its length, and that many characters. */
static bool ends_in_identifier(const char *text, size_t length) {
    for (size_t start = length; start-- > 1;)
        for (size_t at = start, count = 0, weight = 1; at && isdigit((unsigned char)text[at - 1]) && weight < 1000;
             weight *= 10)
            if ((count += weight * (size_t)(text[--at] - '0')) == length - start)
                return true;
    return false;
}

/* C++ gives a function's second static of one name the suffix `_0`, and its twelfth `__10_`. */
static size_t length_without_discriminator(const char *name, size_t length) {
    bool is_long = name[length - 1] == '_';
    size_t digits_end = length - is_long, end = digits_end;
    while (isdigit((unsigned char)name[end - 1]))
        end--;
    bool has_one = end < digits_end && name[end - 1] == '_' && (!is_long || name[end - 2] == '_');
    return has_one && ends_in_identifier(name, end - 1 - is_long) ? end - 1 - is_long : length;
}

size_t unit_family_length(const char *name, bool is_local) {
    const char *at = name;
    while (*at && !(is_local && ((at[0] == ' ' && at[1] == '(') || (at[0] == '.' && isdigit((unsigned char)at[1])))))
        at++;
    size_t length = (size_t)(at - name);
    return strncmp(name, "_ZZ", 3) != 0 ? length : length_without_discriminator(name, length);
}

bool is_class_data(const char *symbol) {
    return !strncmp(symbol, "_ZT", 3) && symbol[3] && strchr("VTCIS", symbol[3]);
}

const char *pin_reason_text(enum pin_reason reason) {
    static const char *const texts[] = {
        [PIN_NONE] = "movable",
        [PIN_LABELS_ESCAPE] = "the address of a label escapes",
        [PIN_PREFIX_DATA] = "has prefix data or a patchable entry",
        [PIN_ASSEMBLY] = "has assembly that cannot move",
        [PIN_IFUNC_RESOLVER] = "runs as part of an ifunc resolver",
        [PIN_OWN_SECTION] = "asks for a section of its own",
        [PIN_TOO_LARGE] = "too large, or aligned too strictly",
        [PIN_FOREIGN] = "not compiled by Thaw",
    };
    return texts[reason];
}
