#include "format/facts.h"

#include "base/error.h"
#include "base/name_map.h"
#include "format/limits.h"
#include "format/unit.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#define TOO_LARGE "the description of its methods takes more than 1 GiB; split it"

static uint32_t checksum_of(const uint8_t *facts, size_t size) {
    size_t skipped = offsetof(struct facts_header, method_count);
    return (uint32_t)crc32_z(0, facts + skipped, size - skipped);
}

/* Returns the size of the strings. */
static size_t append_methods(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                             struct buffer *out) {
    struct name_map known = {0};
    struct buffer strings = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct method_fact fact = methods[i];
        const struct unit *unit;
        const struct unit_method *method = unit_list_find(units, fact.key, &unit);
        fact.name = intern_string(&known, &strings, method->name);
        fact.source = intern_string(&known, &strings, method->flags & UNIT_LOCAL ? unit->source : "");
        buffer_append(out, &fact, sizeof fact);
    }
    size_t size = strings.size;
    buffer_append(out, strings.bytes, size);
    out->failed |= known.failed || strings.failed;
    name_map_free(&known);
    buffer_free(&strings);
    return size;
}

/* Returns the size of the units, once they are condensed. */
static size_t append_deflated(struct facts_sections sections, struct buffer *out) {
    struct buffer joined = {0};
    unit_list_condense(sections.units, sections.units_size, &joined);
    size_t units_size = joined.size;
    buffer_append(&joined, sections.places, sections.places_size);
    uLongf bound = compressBound(joined.size), size = bound;
    uint8_t *room = buffer_extend(out, bound);
    if (room && !joined.failed && compress2(room, &size, joined.bytes, joined.size, 4) == Z_OK)
        out->size -= bound - size;
    else
        out->failed = true;
    buffer_free(&joined);
    return units_size;
}

int facts_write(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                struct facts_sections sections, struct buffer *out) {
    size_t start = out->size;
    buffer_extend(out, sizeof(struct facts_header));
    size_t strings_size = append_methods(methods, count, units, out);
    size_t units_size = append_deflated(sections, out);
    if (out->failed)
        return fail_out_of_memory();
    if (out->size - start > FACTS_SIZE_LIMIT || units_size + sections.places_size > FACTS_SIZE_LIMIT)
        return fail(THAW_ELIMIT, TOO_LARGE);
    struct facts_header header = {.version = FACTS_VERSION,
                                  .method_count = count,
                                  .strings_size = (uint32_t)strings_size,
                                  .units_size = (uint32_t)units_size,
                                  .places_size = (uint32_t)sections.places_size};
    uint8_t *facts = memcpy(out->bytes + start, &header, sizeof header);
    store32(facts + offsetof(struct facts_header, checksum), checksum_of(facts, out->size - start));
    return 0;
}

static int damaged(const char *file) {
    return fail(THAW_EFORMAT, "%s: its description of its methods is damaged; link it again", file);
}

static int inflate_sections(const char *file, struct reader stream, size_t size, struct buffer *storage) {
    if (size > FACTS_SIZE_LIMIT)
        return fail(THAW_ELIMIT, "%s: " TOO_LARGE, file);
    if (stream.failed || size / BEST_DEFLATE_RATIO > reader_left(&stream))
        return damaged(file);
    uLongf inflated = size;
    uint8_t *room = buffer_extend(storage, size);
    int result = room ? uncompress(room, &inflated, stream.at, reader_left(&stream)) : Z_MEM_ERROR;
    if (result == Z_MEM_ERROR)
        return fail_out_of_memory();
    return result == Z_OK && inflated == size ? 0 : damaged(file);
}

int facts_read(const char *file, const uint8_t *facts, size_t size, struct buffer *storage,
               struct facts_sections *sections, struct unit_list *units) {
    struct facts_header header;
    if (size < sizeof header)
        return damaged(file);
    memcpy(&header, facts, sizeof header);
    if (header.checksum != checksum_of(facts, size) || !header.version)
        return damaged(file);
    if (header.version > FACTS_VERSION)
        return fail(THAW_EVERSION,
                    "%s: describes its methods in format %" PRIu32 ", from a newer Thaw; upgrade Thaw or link it again",
                    file, header.version);
    struct reader stream = reader_over(facts + sizeof header, size - sizeof header);
    read_bytes(&stream, (uint64_t)header.method_count * sizeof(struct method_fact) + header.strings_size);
    int status = inflate_sections(file, stream, (size_t)header.units_size + header.places_size, storage);
    if (!status)
        status = unit_list_parse(file, storage->bytes, header.units_size, units);
    if (status)
        buffer_free(storage);
    else if (sections)
        *sections = (struct facts_sections){storage->bytes, storage->bytes + header.units_size, header.units_size,
                                            header.places_size};
    return status;
}
