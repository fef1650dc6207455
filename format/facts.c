#include "format/facts.h"

#include "base/error.h"
#include "base/zigzag.h"
#include "format/body/inflate.h"
#include "format/condensed_units.h"
#include "format/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define TOO_LARGE "the description of its methods takes more than 1 GiB; split it"

enum { ZLIB_HEADER_SIZE = 2 };

static uint32_t checksum_of(const uint8_t *facts, size_t size) {
    size_t skipped = offsetof(struct facts_header, method_count);
    return (uint32_t)crc32_z(0, facts + skipped, size - skipped);
}

/* ---- Writing ---- */

static void append_distance(struct buffer *out, int32_t place, uint32_t expected) {
    buffer_append_varint(out, zigzag((int32_t)((uint32_t)place - expected)));
}

/* Replaces the contents of `block`, and adds the methods' names to `names`. */
static void fill_block(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                       struct buffer *names, struct buffer *block) {
    block->size = 0;
    buffer_append32(block, 0);
    struct method_fact last = {0};
    for (uint32_t i = 0; i < count; last = methods[i++]) {
        buffer_append_varint(block, zigzag((int64_t)(methods[i].key - last.key)));
        append_distance(block, methods[i].code, (uint32_t)last.code + last.code_size);
        buffer_append_varint(block, methods[i].code_size);
        append_distance(block, methods[i].labels, 0);
        append_distance(block, methods[i].fde, (uint32_t)last.fde);
    }
    if (!block->failed)
        store32(block->bytes, (uint32_t)(block->size - sizeof(uint32_t)));
    for (uint32_t i = 0; i < count; i++) {
        const struct unit *unit;
        const struct unit_method *method = unit_list_find(units, methods[i].key, &unit);
        struct method_name identity = method_identity(unit, method);
        buffer_append(names, &identity.name, sizeof identity.name);
        buffer_append_string(block, identity.name);
        buffer_append_string(block, identity.source);
    }
}

/* Appends a raw deflate stream. */
static void append_deflated(z_stream *stream, const struct buffer *bytes, struct buffer *out) {
    size_t bound = deflateBound(stream, bytes->size);
    uint8_t *room = bytes->failed || bytes->size > FACTS_SIZE_LIMIT ? NULL : buffer_make_room(out, bound);
    out->failed |= bytes->failed;
    if (!room)
        return;
    stream->next_in = bytes->bytes;
    stream->avail_in = (uInt)bytes->size;
    stream->next_out = room;
    stream->avail_out = (uInt)bound;
    out->failed |= deflate(stream, Z_FINISH) != Z_STREAM_END;
    out->size -= stream->avail_out;
    deflateReset(stream);
}

static void append_blocks(const struct method_fact *methods, const struct unit_list *units, z_stream *stream,
                          struct facts_header *header, struct buffer *names, struct buffer *out) {
    struct buffer block = {0};
    size_t end_field = out->size;
    buffer_extend(out, facts_rows_size(header));
    size_t start = out->size;
    for (uint32_t first = 0; first < header->method_count && !out->failed; first += FACTS_PER_BLOCK) {
        uint32_t left = header->method_count - first;
        fill_block(methods + first, left < FACTS_PER_BLOCK ? left : FACTS_PER_BLOCK, units, names, &block);
        append_deflated(stream, &block, out);
        store32(out->bytes + end_field, header->names_size = (uint32_t)(out->size - start));
        end_field += sizeof(uint32_t);
        if (block.size > header->block_limit)
            header->block_limit = block.size < UINT32_MAX ? (uint32_t)block.size : UINT32_MAX;
    }
    buffer_free(&block);
}

int facts_write(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                struct facts_sections sections, struct buffer *out) {
    enum { MEMORY_LEVEL = 8 };
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return fail_out_of_memory();
    struct facts_header header = {.version = FACTS_VERSION, .method_count = count};
    struct buffer names = {0}, condensed = {0};
    size_t start = out->size;
    buffer_extend(out, sizeof header);
    append_blocks(methods, units, &stream, &header, &names, out);
    units_condense(units, reader_over(sections.places, sections.places_size), &names, &condensed);
    append_deflated(&stream, &condensed, out);
    deflateEnd(&stream);
    bool is_too_large = condensed.size > FACTS_SIZE_LIMIT || header.block_limit > FACTS_SIZE_LIMIT ||
                        out->size - start > FACTS_SIZE_LIMIT;
    header.units_size = (uint32_t)condensed.size;
    out->failed |= names.failed;
    buffer_free(&names);
    buffer_free(&condensed);
    if (out->failed)
        return fail_out_of_memory();
    if (is_too_large)
        return fail(THAW_ELIMIT, TOO_LARGE);
    uint8_t *facts = memcpy(out->bytes + start, &header, sizeof header);
    store32(facts + offsetof(struct facts_header, checksum), checksum_of(facts, out->size - start));
    return 0;
}

/* ---- Reading. The storage gets the rows, the methods' names, the units and the places, in that order. ---- */

static int damaged(const char *file) {
    return fail(THAW_EFORMAT, "%s: its description of its methods is damaged; link it again", file);
}

static int read_rows(const char *file, struct fact_reader *reader, struct buffer *storage) {
    struct buffer rows = {0}, names = {0};
    int status = (reader->room = malloc(reader->room_size)) ? 0 : fail_out_of_memory();
    for (uint32_t i = 0; !status && i < reader->header.method_count; i++) {
        struct method_fact fact;
        struct method_name name;
        if (!facts_find(reader, i, &fact, &name) || names.size > FACTS_SIZE_LIMIT)
            status = damaged(file);
        if (!status)
            buffer_append(&rows, &fact, sizeof fact);
        if (!status && reader->header.version > 1)
            buffer_append_string(&names, name.name);
    }
    buffer_append(&rows, names.bytes, names.size);
    *storage = rows;
    storage->failed |= names.failed;
    buffer_free(&names);
    free(reader->room);
    return !status && storage->failed ? fail_out_of_memory() : status;
}

static int inflate_units(const char *file, const struct fact_reader *reader, struct buffer *storage) {
    const struct facts_header *header = &reader->header;
    size_t size = (size_t)header->units_size + (header->version == 1 ? header->places_size : 0);
    struct reader stream = reader->rest;
    read_bytes(&stream, facts_rows_size(header));
    if (size > FACTS_SIZE_LIMIT)
        return fail(THAW_ELIMIT, "%s: " TOO_LARGE, file);
    if (stream.failed || size / BEST_DEFLATE_RATIO > reader_left(&stream))
        return damaged(file);
    /* Version 1 has zlib's header and checksum around the stream. */
    read_bytes(&stream, header->version == 1 ? ZLIB_HEADER_SIZE : 0);
    uint8_t *room = buffer_make_room(storage, size);
    if (!room)
        return fail_out_of_memory();
    return inflate_raw(stream.at, reader_left(&stream), (struct dictionary){0}, room, size) == size ? 0 : damaged(file);
}

static int expand_units(const char *file, const struct facts_header *header, struct buffer *storage,
                        struct facts_sections *sections, struct unit_list *units) {
    size_t start = storage->size - header->units_size;
    sections->places_size = condensed_places_size(storage->bytes + start, header->units_size);
    uint8_t *places = buffer_make_room(storage, sections->places_size);
    sections->places = places;
    struct buffer names = {0};
    const char *name = (const char *)storage->bytes + header->method_count * sizeof(struct method_fact);
    for (uint32_t i = 0; i < header->method_count; i++, name += strlen(name) + 1)
        buffer_append(&names, &name, sizeof name);
    int status = places && !names.failed
                     ? units_expand(file, storage->bytes + start, header->units_size, &names, places, units)
                     : fail_out_of_memory();
    buffer_free(&names);
    return status;
}

static int parse_units(const char *file, const struct facts_header *header, const struct buffer *storage,
                       struct facts_sections *sections, struct unit_list *units) {
    sections->places_size = header->places_size;
    sections->places = storage->bytes + storage->size - header->places_size;
    return unit_list_parse(file, sections->places - header->units_size, header->units_size, units);
}

int facts_read(const char *file, const uint8_t *facts, size_t size, struct buffer *storage,
               struct facts_contents *contents, struct unit_list *units) {
    struct fact_reader reader = fact_reader_over(facts, size);
    const struct facts_header *header = &reader.header;
    if (!header->version || header->checksum != checksum_of(facts, size))
        return damaged(file);
    if (header->version > FACTS_VERSION)
        return fail(THAW_EVERSION,
                    "%s: describes its methods in format %" PRIu32 ", from a newer Thaw; upgrade Thaw or link it again",
                    file, header->version);
    if (header->method_count > METHOD_COUNT_LIMIT)
        return fail_too_many_methods(file);
    *contents = (struct facts_contents){.method_count = header->method_count};
    int status = header->method_count == load32(facts + offsetof(struct facts_header, method_count))
                     ? read_rows(file, &reader, storage)
                     : damaged(file);
    if (!status)
        status = inflate_units(file, &reader, storage);
    if (!status)
        status = header->version == 1 ? parse_units(file, header, storage, &contents->sections, units)
                                      : expand_units(file, header, storage, &contents->sections, units);
    if (status)
        buffer_free(storage);
    contents->methods = BUFFER_ITEMS(storage, struct method_fact);
    return status;
}
