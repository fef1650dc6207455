/*
 * A parcel is new bodies for some methods of one snapshot, linked so far that installing them takes no symbol table and
 * no allocator. Nothing in it depends on an address, so it also serves later runs. Freestanding.
 *
 *     parcel_header | foreign units | crossings | imports | names | constants | their fixups | bodies
 *     each body:  parcel_body | bytes | fixups | inlined
 *
 * Each part is padded to PARCEL_ALIGNMENT.
 */
#ifndef THAW_FORMAT_PARCEL_H
#define THAW_FORMAT_PARCEL_H

#include "base/digest.h"
#include "format/body/record.h"

enum { PARCEL_VERSION = 5, PARCEL_ALIGNMENT = 8, PARCEL_FOREIGN_LIMIT = 63 };

/* The values are those of THAW_TIER_*. */
enum tier { TIER_BUILT, TIER_FIRST, TIER_PROFILING, TIER_OPTIMISED, TIER_COUNT };

/* A method that is profiled again begins a new generation. */
enum { GENERATION_COUNT = 16 };

/* Of two bodies of a method, the one with the higher rank is better. */
static inline uint8_t body_rank(unsigned generation, enum tier tier) {
    return (uint8_t)(generation * TIER_COUNT + tier);
}

struct parcel_header {
    uint32_t version, body_count;
    uint32_t import_count, names_size;
    uint32_t constants_size, constants_alignment; /* they begin with a cell for each import */
    uint32_t fixup_count, counts_size;
    uint32_t foreign_count, crossing_count;
};

/* Another unit of the module, whose methods the bodies inlined. In a parcel its links are numbered after those of the
 * previous foreign unit, or of the parcel's own unit. */
struct parcel_foreign_unit {
    struct digest digest; /* of its snapshot */
    uint32_t first_link, reserved;
};

/* A link that must lead to a foreign unit's method, or the parcel is of no use. The link belongs to the parcel's own
 * unit, or to one that an earlier crossing leads to. */
struct parcel_crossing {
    uint32_t from, to;
};

/* Where a link leads in the process, if to a method of another unit. */
struct foreign_link {
    uint32_t unit; /* the place of its task in a request, from 1; or 0 */
    uint32_t link;
};

/* An import is the index of a link, or with this bit, the offset of the name of a function that the IR lacks. */
#define IMPORT_BY_NAME (UINT32_C(1) << 31)

enum fixup_kind {
    FIXUP_ADDRESS,  /* 64 bits */
    FIXUP_DISTANCE, /* 32 bits, from the field */
    FIXUP_CALL,     /* the same, of an unbound call: see format/table.h */
    FIXUP_CIE,      /* 32 bits, back from the field */
};

/* What a fixup counts from. The imports follow. */
enum { TARGET_BODY, TARGET_CONSTANTS, TARGET_COUNTS, TARGET_FIRST_IMPORT };

struct fixup {
    uint32_t offset;
    uint32_t kind : 2, target : 30;
    int32_t addend;
};

/* Its bytes are the code, the labels and the FDE, and its fixups are sorted. */
struct parcel_body {
    uint32_t link, tier;
    uint32_t code_size, label_count, fde_size;
    uint16_t align_log2;
    uint8_t generation;
    uint8_t is_generated; /* by Thaw's own code generator, and not by LLVM */
    uint32_t fixup_count, inlined_count;
    uint32_t counts_offset; /* of its method_counts; an optimised body has them only for its gates */
    uint32_t slot_count, site_count;
    uint16_t gate_count;
    uint16_t entry_gate;   /* 0, unless it is a continuation of calls from the gate with this index plus one */
    uint32_t microseconds; /* its share of the time that the compile took */
};
_Static_assert(sizeof(struct parcel_header) == 40 && sizeof(struct fixup) == 12 && sizeof(struct parcel_body) == 52,
               "part of the format");

static inline uint64_t parcel_labels_offset(const struct parcel_body *body) {
    return align_up(body->code_size, sizeof(uint64_t));
}

static inline uint64_t parcel_fde_offset(const struct parcel_body *body) {
    return parcel_labels_offset(body) + (uint64_t)body->label_count * sizeof(uint64_t);
}

/*
 * What counting code writes, with no lock: a lost update does no harm. If the body has slots, the first are a pair for
 * each indirect call site, its likeliest target and that one's lead, and the rest count blocks and branches.
 */
struct method_counts {
    int64_t countdown; /* of calls and back edges; the code calls POLL_FUNCTION when it is below zero */
    void *owner;
    uint64_t calls, back_edges;
    /* The host's own. */
    int64_t watched_since; /* the CPU time when it last cleared the gates' turns, or 0 */
    uint32_t slot_count;
    uint16_t gate_count;
    uint8_t rank; /* of the body */
    uint64_t slots[];
};

/* These follow the slots, one for each place where a call can move to better code: see jit/compile/gates.h. */
struct gate_state {
    uintptr_t continuation; /* 0 while the gate is closed */
    uint64_t turns;         /* how often the code has passed it */
};

static inline uint32_t gate_state_offset(uint32_t slot_count, uint32_t gate) {
    return (uint32_t)(sizeof(struct method_counts) + slot_count * sizeof(uint64_t) + gate * sizeof(struct gate_state));
}

static inline uint32_t counts_size_of(const struct parcel_body *body) {
    return gate_state_offset(body->slot_count, body->gate_count);
}

/* The counts of an optimised parcel, if it has any, begin with a flag. Once that is set, its loops call what they
 * inlined. */
enum { STALE_FLAG_SIZE = 8 };

/* It takes the method_counts. */
#define POLL_FUNCTION "thaw.poll"
/* Optimised code calls it in each block that its profile called rare. It has LLVM's preserve_most convention. */
#define SURPRISE_FUNCTION "thaw.surprise"
/* A rare block that has a gate polls instead, once in so many turns. */
enum { SURPRISES_PER_POLL = 1 << 14 };

/* Points to the parts of a parcel. */
struct parcel {
    const struct parcel_header *header;
    const struct parcel_foreign_unit *foreign_units;
    const struct parcel_crossing *crossings;
    const uint32_t *imports;
    const char *names;
    const uint8_t *constants;
    const struct fixup *fixups;
    struct reader bodies;
};

struct parcel_item {
    const struct parcel_body *body;
    const uint8_t *bytes;
    const struct fixup *fixups;
    const uint32_t *inlined; /* links */
};

static inline const void *parcel_part(struct reader *reader, uint64_t count, size_t size) {
    /* A count that cannot fit must not wrap round to one that does. */
    return read_bytes(reader, count > reader_left(reader) ? count : align_up(count * size, PARCEL_ALIGNMENT));
}

/* `bytes` are aligned. */
static inline bool parcel_open(const void *bytes, size_t size, struct parcel *out) {
    struct reader reader = reader_over(bytes, size);
    const struct parcel_header *header = out->header = parcel_part(&reader, 1, sizeof *header);
    if (!header || header->version != PARCEL_VERSION || header->foreign_count > PARCEL_FOREIGN_LIMIT)
        return false;
    out->foreign_units = parcel_part(&reader, header->foreign_count, sizeof *out->foreign_units);
    out->crossings = parcel_part(&reader, header->crossing_count, sizeof *out->crossings);
    out->imports = parcel_part(&reader, header->import_count, sizeof *out->imports);
    out->names = parcel_part(&reader, header->names_size, 1);
    out->constants = parcel_part(&reader, header->constants_size, 1);
    out->fixups = parcel_part(&reader, header->fixup_count, sizeof *out->fixups);
    out->bodies = reader;
    return !reader.failed && header->constants_size / sizeof(uint64_t) >= header->import_count &&
           (!header->names_size || !out->names[header->names_size - 1]);
}

/* Returns 0 for a link of the parcel's own unit, else its foreign unit's index plus 1. `*link` becomes that unit's. */
static inline uint32_t parcel_unit_of(const struct parcel *parcel, uint32_t *link) {
    uint32_t unit = parcel->header->foreign_count;
    while (unit && *link < parcel->foreign_units[unit - 1].first_link)
        unit--;
    *link -= unit ? parcel->foreign_units[unit - 1].first_link : 0;
    return unit;
}

static inline bool parcel_next(struct reader *bodies, struct parcel_item *out) {
    const struct parcel_body *body = out->body = reader_left(bodies) ? parcel_part(bodies, 1, sizeof *body) : NULL;
    if (!body)
        return false;
    out->bytes = parcel_part(bodies, parcel_fde_offset(body) + body->fde_size, 1);
    out->fixups = parcel_part(bodies, body->fixup_count, sizeof *out->fixups);
    out->inlined = parcel_part(bodies, body->inlined_count, sizeof *out->inlined);
    return !bodies->failed && body->tier < TIER_COUNT && body->generation < GENERATION_COUNT;
}

#endif
