/* What the runtime reads of a linked module. Freestanding. docs/reference/format-linked.md has the rest. */
#ifndef THAW_FORMAT_LINKED_H
#define THAW_FORMAT_LINKED_H

#include "format/eh_frame.h"
#include "format/table.h"

#define LINKED_MAGIC UINT64_C(0x4b4e494c57414854) /* "THAWLINK" */

enum { LINKED_VERSION = 2 };

/* A position-independent executable exports its header under this name. No other module does. */
#define PROGRAM_HEADER_SYMBOL "__thaw_program"

/* `offset` counts from the header. */
struct extent {
    int32_t offset;
    uint32_t size;
};

/* Lies in writable memory. Later versions only add fields. */
struct linked_header {
    uint64_t magic;
    uint32_t version;
    uint32_t checksum; /* linked_header_checksum() */
    uint64_t runtime;  /* zero in the file; the runtime's own */

    struct extent table;   /* the entries; its start is the anchor of every record */
    struct extent stubs;   /* the stubs and the thunk */
    struct extent bodies;  /* mapped bodies; whole pages that hold nothing else */
    struct extent store;   /* the dictionary, then the records; read-only whole pages, which it shares with facts */
    struct extent facts;   /* names, units and original places, for tools and for later changes */
    struct extent unwind;  /* what PT_GNU_EH_FRAME points to, in writable memory: see below */
    struct extent reserve; /* whole pages of address space, above every FDE and CIE: see below */
    uint32_t zone_size;    /* the zone is this much of the reserve; the rest is for code and data that join later */
    uint32_t dictionary_size;
    uint32_t token_limit; /* the most tokens that a packed record expands to */
    uint32_t pinned_count;

    /* Since version 2. */
    struct extent open_stubs; /* a copy of each page that only stubs lie in, with none closed; empty if none is */
    uint32_t awake_count;     /* no entry before this one is dormant */
    uint32_t mapped_limit;    /* no entry from this one on has a mapped body */
};
_Static_assert(sizeof(struct linked_header) == 112, "the header's layout is part of the format");

static inline size_t linked_header_size(uint32_t version) {
    return version < 2 ? offsetof(struct linked_header, open_stubs) : sizeof(struct linked_header);
}

/*
 * `unwind` is an .eh_frame_hdr with EH_HDR_ENCODINGS and the entries of all code that is mapped.
 * Its extent leaves room after them, zero-filled, for UNWIND_SPARE_SLOTS entries and one for each granule of the zone.
 */
enum { UNWIND_SPARE_SLOTS = 1, ZONE_GRANULE = 64 };

/* A body in the zone takes this much at most beyond its code, labels and FDE, before rounding up to a granule. */
enum { ZONE_BLOCK_OVERHEAD = 20 };

/*
 * Every stub calls the module's thunk: `jmp *__thaw_trampoline@GOTPCREL(%rip)`, then at this offset a 32-bit
 * `header - .`, through which the first page-in attaches a module whose constructor has not run.
 * That constructor, the module's first, calls __thaw_attach(header). Its last destructor calls __thaw_detach(header).
 */
enum { THUNK_HEADER_OFFSET = 8 };

/* An entry's arg in the file. Its target is the body if that is mapped, and else armed, or 0 if it is dormant. */
static inline uint64_t linked_arg(int32_t stub_from_anchor, uint32_t record_in_store, bool packed) {
    return (uint64_t)(uint32_t)stub_from_anchor << 32 | record_in_store << 2 | (uint32_t)packed << 1 | 1;
}

static inline int32_t linked_arg_stub(uint64_t arg) {
    return (int32_t)(arg >> 32);
}

static inline uint32_t linked_arg_record(uint64_t arg) {
    return (uint32_t)arg >> 2;
}

static inline bool linked_arg_is_packed(uint64_t arg) {
    return arg & 2;
}

/* Of a module that is mapped. */
static inline const uint8_t *linked_facts(const struct linked_header *header) {
    return (const uint8_t *)header + header->facts.offset;
}

/* FNV-1a over everything after `runtime`. */
static inline uint32_t linked_header_checksum(const struct linked_header *header) {
    uint32_t hash = 2166136261u;
    for (size_t i = offsetof(struct linked_header, table); i < linked_header_size(header->version); i++)
        hash = (hash ^ ((const uint8_t *)header)[i]) * 16777619u;
    return hash;
}

#endif
