/*
 * A snapshot is a unit's IR, kept in its object so that single methods can be compiled, or compiled again, at run time.
 *
 *     snapshot_header | a snapshot_link for each global of the IR, in its order | libcalls | the bitcode
 *
 * A link is a relocation, so whichever linker binds the object also says what each name means to this unit: statics,
 * string constants, aliases, hidden and interposed symbols alike. Later code needs no symbol table, and since links are
 * distances in a read-only section, they cost no memory until they are read. Freestanding.
 */
#ifndef THAW_FORMAT_SNAPSHOT_H
#define THAW_FORMAT_SNAPSHOT_H

#include "base/digest.h"

#define SNAPSHOT_SECTION ".thaw.ir"
/* Leads from a linked module's program headers to one snapshot: its descriptor is a 32-bit `header - .`. */
#define SNAPSHOT_NOTE_SECTION ".note.thaw.ir"
#define SNAPSHOT_NOTE_NAME "Thaw"

/* Version 1 has no libcalls. */
enum { SNAPSHOT_VERSION = 2, SNAPSHOT_NOTE_TYPE = 0x5249 /* "IR" */, SNAPSHOT_ALIGNMENT = 8 };

enum {
    SNAPSHOT_IS_LAZY = 1,       /* its LINK_IS_SEPARABLE methods have no code in the object */
    SNAPSHOT_IS_COMPRESSED = 2, /* with zlib */
    SNAPSHOT_IS_FOR_LOADER = 4, /* its code must allow for its module being unloaded under it */
    SNAPSHOT_IS_UNREAD = 8,     /* its functions have not been verified, so their links' flags may be wrong */
    SNAPSHOT_HAS_LINES = 16,    /* its IR has line tables, and no other debug information */
};

struct snapshot_header {
    uint32_t version, flags;
    struct digest digest; /* of all the rest, before relocation */
    uint32_t link_count, stored_size, bitcode_size, libcall_count;
    char cpu[32]; /* of the functions that name none */
};

enum {
    LINK_IS_INDIRECT = 1,     /* it leads to a cell that holds the address */
    LINK_IS_SEPARABLE = 2,    /* a method that can be compiled apart from its unit */
    LINK_IS_OPTIMISABLE = 4,  /* and may be profiled and optimised */
    LINK_IS_INLINABLE = 8,    /* and may be inlined */
    LINK_HAS_LOOP = 16,       /* so that one call may run for long */
    LINK_IS_INTERPRETER = 32, /* a loop around a computed goto or a large switch */
};

/* A thread-local variable's link leads to a function that returns its address. */
struct snapshot_link {
    int32_t distance; /* from the link; 0 if no other code can refer to the global */
    uint32_t flags;
};

enum { LIBCALL_NAME_SIZE = 32 };

/* A function that LLVM may call though the IR does not name it, such as memcpy(). It may be absent, and lie at 0. */
struct snapshot_libcall {
    struct snapshot_link link;
    char name[LIBCALL_NAME_SIZE]; /* padded with NULs */
};
_Static_assert(sizeof(struct snapshot_header) == 72 && sizeof(struct snapshot_link) == 8 &&
                   sizeof(struct snapshot_libcall) == 40,
               "part of the format");

static inline bool snapshot_has_known_version(const struct snapshot_header *header) {
    return header->version == SNAPSHOT_VERSION || (header->version == 1 && !header->libcall_count);
}

static inline const struct snapshot_link *snapshot_links(const struct snapshot_header *header) {
    return (const struct snapshot_link *)(header + 1);
}

static inline const struct snapshot_libcall *snapshot_libcalls(const struct snapshot_header *header) {
    return (const struct snapshot_libcall *)(snapshot_links(header) + header->link_count);
}

static inline const uint8_t *snapshot_bitcode(const struct snapshot_header *header) {
    return (const uint8_t *)(snapshot_libcalls(header) + header->libcall_count);
}

static inline uint64_t snapshot_size(const struct snapshot_header *header) {
    return align_up(sizeof *header + (uint64_t)header->link_count * sizeof(struct snapshot_link) +
                        (uint64_t)header->libcall_count * sizeof(struct snapshot_libcall) + header->stored_size,
                    SNAPSHOT_ALIGNMENT);
}

/* The next snapshot, or NULL if what follows is cut or of another version. */
static inline const struct snapshot_header *snapshot_read(struct reader *reader) {
    const struct snapshot_header *header = (const void *)read_bytes(reader, sizeof *header);
    bool is_sound = header && (uintptr_t)header % SNAPSHOT_ALIGNMENT == 0 && snapshot_has_known_version(header) &&
                    !header->cpu[sizeof header->cpu - 1] && read_bytes(reader, snapshot_size(header) - sizeof *header);
    return is_sound ? header : NULL;
}

/* In the process that the snapshot was linked into. */
static inline uintptr_t snapshot_link_address(const struct snapshot_link *link) {
    uintptr_t place = (uintptr_t)link + (uintptr_t)(intptr_t)link->distance;
    return !link->distance ? 0 : link->flags & LINK_IS_INDIRECT ? *(const uintptr_t *)place : place;
}

#endif
