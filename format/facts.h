/*
 * What a linked module records for tools and for later changes: the contents of its `facts` extent. Running the
 * module reads none of it. The inline functions are freestanding.
 */
#ifndef THAW_FORMAT_FACTS_H
#define THAW_FORMAT_FACTS_H

#include "base/bytes.h"

enum { FACTS_VERSION = 1 };

/* Followed by a method_fact for each entry, the strings, and one zlib stream of the units and the places. */
struct facts_header {
    uint32_t version;
    uint32_t checksum; /* CRC-32 of all that follows it */
    uint32_t method_count;
    uint32_t strings_size;
    uint32_t units_size;  /* UNIT_SECTION, inflated */
    uint32_t places_size; /* PLACES_SECTION, inflated */
};

struct method_fact {
    uint64_t key;          /* unit_key() */
    uint32_t name, source; /* in the strings; the source is empty unless the method is local */
    /* Where the linker put the body's parts, from the anchor; 0 for a part that it lacks. DWARF uses these. */
    int32_t code, labels, fde;
    uint32_t code_size;
};
_Static_assert(sizeof(struct facts_header) == 24 && sizeof(struct method_fact) == 32, "part of the format");

/* What tells methods apart across builds. */
struct method_name {
    const char *name;
    const char *source; /* empty unless the method is local */
};

/* Borrows the strings from `facts`, which need not be aligned. False if there is no such method or they are damaged. */
static inline bool facts_find(const uint8_t *facts, size_t size, uint32_t index, struct method_fact *fact,
                              struct method_name *name) {
    struct facts_header header;
    if (size < sizeof header)
        return false;
    __builtin_memcpy(&header, facts, sizeof header);
    struct reader reader = reader_over(facts + sizeof header, size - sizeof header);
    const uint8_t *methods = read_bytes(&reader, (uint64_t)header.method_count * sizeof *fact);
    const char *strings = (const char *)read_bytes(&reader, header.strings_size);
    if (header.version != FACTS_VERSION || reader.failed || index >= header.method_count)
        return false;
    __builtin_memcpy(fact, methods + index * sizeof *fact, sizeof *fact);
    if (fact->name >= header.strings_size || fact->source >= header.strings_size || strings[header.strings_size - 1])
        return false;
    *name = (struct method_name){strings + fact->name, strings + fact->source};
    return true;
}

static inline bool facts_method_name(const uint8_t *facts, size_t size, uint32_t index, struct method_name *out) {
    struct method_fact fact;
    return facts_find(facts, size, index, &fact, out);
}

struct buffer;
struct unit_list;

/* What the linker made of the objects' UNIT_SECTION and PLACES_SECTION. */
struct facts_sections {
    const uint8_t *units, *places;
    size_t units_size, places_size;
};

/* Appends facts to `out`. `units` is `sections.units`, parsed. The methods' names and sources are taken from it. */
int facts_write(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                struct facts_sections sections, struct buffer *out);

/* Checks the facts whole, and inflates their sections into `storage`, which starts empty and which `sections` and
 * `units` then borrow from. `sections` may be NULL. `file` is for messages. */
int facts_read(const char *file, const uint8_t *facts, size_t size, struct buffer *storage,
               struct facts_sections *sections, struct unit_list *units);

#endif
