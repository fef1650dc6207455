/*
 * What a linked module records for tools and for later changes: the contents of its `facts` extent. Running the
 * module reads none of it. docs/reference/format-linked.md has the encoding.
 *
 * The methods' rows and names are deflated in small blocks, so that a debugger, a profile or a signal handler can look
 * one up with a few KiB of memory: see fact_reader.c. The units follow in one stream: see condensed_units.h.
 */
#ifndef THAW_FORMAT_FACTS_H
#define THAW_FORMAT_FACTS_H

#include "base/bytes.h"

enum { FACTS_VERSION = 2, FACTS_PER_BLOCK = 64 };

/* Followed by the 32-bit end of each block, the blocks, and the units. Each is a raw deflate stream. */
struct facts_header {
    uint32_t version;
    uint32_t checksum; /* CRC-32 of all that follows it */
    uint32_t method_count;
    uint32_t names_size; /* of the blocks; in version 1, of the strings */
    uint32_t units_size; /* inflated */
    union {
        uint32_t block_limit; /* the size of the largest block, inflated */
        uint32_t places_size; /* in version 1: of PLACES_SECTION, which follows the units in their stream */
    };
};
_Static_assert(sizeof(struct facts_header) == 24, "part of the format");

struct method_fact {
    uint64_t key; /* unit_key() */
    /* Where the linker put the body's parts, from the anchor; 0 for a part that it lacks. DWARF uses these. */
    int32_t code, labels, fde;
    uint32_t code_size;
};

/* What tells methods apart across builds. */
struct method_name {
    const char *name;
    const char *source; /* empty unless the method is local */
};

/* ---- Looking methods up. Freestanding. ---- */

struct fact_reader {
    struct facts_header header;
    struct reader rest; /* what follows the header */
    size_t room_size;
    uint8_t *room; /* for the caller to provide and to free */

    uint32_t next; /* the method whose row follows `last` in the room, or 0 */
    struct method_fact last;
    struct reader numbers, strings;
};

/* Borrows `facts`, which need not be aligned. The reader finds nothing until it has a room of `room_size` bytes. */
struct fact_reader fact_reader_over(const uint8_t *facts, size_t size);

/* The strings last until the next call. Going in the order of the table is quickest. False if there is no such method
 * or the facts are damaged. */
bool facts_find(struct fact_reader *reader, uint32_t index, struct method_fact *fact, struct method_name *name);

/* The bytes that the rows and names take after the header. */
uint64_t facts_rows_size(const struct facts_header *header);

/* ---- The whole ---- */

struct buffer;
struct unit_list;

/* What the linker made of the objects' UNIT_SECTION and PLACES_SECTION. */
struct facts_sections {
    const uint8_t *units, *places;
    size_t units_size, places_size;
};

/* Appends facts to `out`. The methods' names and sources are taken from `units`. Of the sections, it reads the places.
 */
int facts_write(const struct method_fact *methods, uint32_t count, const struct unit_list *units,
                struct facts_sections sections, struct buffer *out);

struct facts_contents {
    const struct method_fact *methods;
    uint32_t method_count;
    struct facts_sections sections; /* only the places */
};

/* Checks the facts whole, and inflates them into `storage`, which starts empty and which `contents` and `units` then
 * borrow from. The units need have no sites. `file` is for messages. */
int facts_read(const char *file, const uint8_t *facts, size_t size, struct buffer *storage,
               struct facts_contents *contents, struct unit_list *units);

#endif
