/* Finds one method's row and name in a linked module's facts, of either version. Freestanding. */
#include "base/zigzag.h"
#include "format/body/inflate.h"
#include "format/facts.h"

struct row_of_version_1 {
    uint64_t key;
    uint32_t name, source; /* in the strings, which follow the rows */
    int32_t code, labels, fde;
    uint32_t code_size;
};
_Static_assert(sizeof(struct row_of_version_1) == 32, "part of the format");

static uint64_t index_size(const struct facts_header *header) {
    uint64_t count = header->method_count;
    return header->version == 1 ? count * sizeof(struct row_of_version_1)
                                : align_up(count, FACTS_PER_BLOCK) / FACTS_PER_BLOCK * sizeof(uint32_t);
}

uint64_t facts_rows_size(const struct facts_header *header) {
    return index_size(header) + header->names_size;
}

struct fact_reader fact_reader_over(const uint8_t *facts, size_t size) {
    struct fact_reader reader = {.rest = reader_over(facts, size), .room_size = 1};
    struct facts_header *header = &reader.header;
    if (read_bytes(&reader.rest, sizeof *header))
        __builtin_memcpy(header, facts, sizeof *header);
    if (!header->version || header->version > FACTS_VERSION || facts_rows_size(header) > reader_left(&reader.rest) ||
        (header->version > 1 && header->block_limit / BEST_DEFLATE_RATIO > header->names_size))
        header->method_count = 0;
    else if (header->version > 1)
        reader.room_size += header->block_limit;
    return reader;
}

static bool find_in_version_1(const struct fact_reader *reader, uint32_t index, struct method_fact *fact,
                              struct method_name *name) {
    struct row_of_version_1 row;
    const char *strings = (const char *)reader->rest.at + index_size(&reader->header);
    uint32_t size = reader->header.names_size;
    __builtin_memcpy(&row, reader->rest.at + index * sizeof row, sizeof row);
    if (row.name >= size || row.source >= size || strings[size - 1])
        return false;
    *fact = (struct method_fact){row.key, row.code, row.labels, row.fde, row.code_size};
    *name = (struct method_name){strings + row.name, strings + row.source};
    return true;
}

static bool open_block(struct fact_reader *reader, uint32_t block) {
    const uint8_t *ends = reader->rest.at, *blocks = ends + index_size(&reader->header);
    uint32_t start = block ? load32(ends + (block - 1) * sizeof start) : 0, end = load32(ends + block * sizeof end);
    if (start >= end || end > reader->header.names_size)
        return false;
    size_t size = inflate_raw(blocks + start, end - start, (struct dictionary){0}, reader->room, reader->room_size);
    reader->strings = reader_over(reader->room, size);
    uint32_t numbers_size = read32(&reader->strings);
    const uint8_t *numbers = read_bytes(&reader->strings, numbers_size);
    reader->numbers = reader_over(numbers, numbers ? numbers_size : 0);
    reader->last = (struct method_fact){0};
    reader->next = block * FACTS_PER_BLOCK;
    return true;
}

static int32_t read_from(struct reader *numbers, uint32_t expected) {
    return (int32_t)(expected + (uint32_t)read_signed_varint(numbers));
}

bool facts_find(struct fact_reader *reader, uint32_t index, struct method_fact *fact, struct method_name *name) {
    if (index >= reader->header.method_count || !reader->room)
        return false;
    if (reader->header.version == 1)
        return find_in_version_1(reader, index, fact, name);
    bool is_ahead = reader->next % FACTS_PER_BLOCK && index >= reader->next &&
                    index / FACTS_PER_BLOCK == reader->next / FACTS_PER_BLOCK;
    if (!is_ahead && !open_block(reader, index / FACTS_PER_BLOCK))
        return false;
    for (struct method_fact *last = &reader->last; reader->next <= index; reader->next++) {
        last->key += (uint64_t)read_signed_varint(&reader->numbers);
        last->code = read_from(&reader->numbers, (uint32_t)last->code + last->code_size);
        last->code_size = (uint32_t)read_varint(&reader->numbers);
        last->labels = read_from(&reader->numbers, 0);
        last->fde = read_from(&reader->numbers, (uint32_t)last->fde);
        name->name = read_string(&reader->strings);
        name->source = read_string(&reader->strings);
    }
    *fact = reader->last;
    return !reader->numbers.failed && !reader->strings.failed;
}
