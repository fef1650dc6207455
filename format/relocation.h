/*
 * The relocation types of x86-64 objects, as data. A relocation stores `target + addend - base` in a field of `size`
 * bytes (x86-64 psABI, "Relocation Types"). The compiler, the link step, the loader and the JIT all decide by these
 * columns, so a new type of a known kind needs only a row in relocation.c. The JIT's parcels take fewer types, which
 * add_converted() in jit/compile/parcel_writer.c lists.
 */
#ifndef THAW_FORMAT_RELOCATION_H
#define THAW_FORMAT_RELOCATION_H

#include "base/bytes.h"

#include <elf.h>

/* What the target is. The thread-local kinds come last. */
enum relocation_kind {
    RELOC_UNKNOWN, /* not a type for an object's code or data */
    RELOC_NONE,
    RELOC_SYMBOL,
    RELOC_PLT,        /* the symbol's PLT entry */
    RELOC_GOT_SLOT,   /* the symbol's slot in the GOT */
    RELOC_GOT,        /* the GOT itself */
    RELOC_SIZE,       /* the symbol's size */
    RELOC_TLS_GD,     /* general-dynamic: the variable's tls_index in the GOT */
    RELOC_TLS_LD,     /* local-dynamic: the module's tls_index in the GOT */
    RELOC_TLS_OFFSET, /* the variable's offset in its module's block */
    RELOC_TLS_IE,     /* initial-exec: the GOT slot that holds the offset from the thread pointer */
    RELOC_TLS_LE,     /* local-exec: that offset itself */
    RELOC_TLS_DESC,   /* the variable's TLS descriptor */
};

enum relocation_base { FROM_ZERO, FROM_PC, FROM_GOT };

/* What the relocation means for a body that contains it. */
enum relocation_mobility {
    PINS_BODY,     /* Thaw cannot adjust the field, so the body must not move */
    SAME_ANYWHERE, /* the field does not depend on the body's address */
    IS_SITE,       /* the field is a site: Thaw adjusts it whenever the body moves */
};

enum relocation_sign { FIELD_SIGNED, FIELD_UNSIGNED, FIELD_EITHER_SIGN };

struct relocation_type {
    uint8_t size;
    enum relocation_kind kind : 8;
    enum relocation_base base : 8;
    enum relocation_mobility mobility : 8;
    bool is_relaxable; /* a linker may rewrite the instruction */
    enum relocation_sign sign : 8;
};

/* A unit stores a type's number in seven bits. The row at the limit stays empty. */
enum { RELOCATION_NUMBER_LIMIT = 128 };
extern const struct relocation_type relocation_types[RELOCATION_NUMBER_LIMIT + 1];

/* Never NULL: a number that has no row is of RELOC_UNKNOWN, and pins its body. */
static inline const struct relocation_type *relocation_type(uint32_t number) {
    return &relocation_types[number < RELOCATION_NUMBER_LIMIT ? number : RELOCATION_NUMBER_LIMIT];
}

/* How far after a TLSGD or TLSLD field the field of its call to __tls_get_addr can lie. */
enum { TLS_CALL_DISTANCE = 8 };

/* Whether the displacement at `field` belongs to `call *slot(%rip)` or `jmp *slot(%rip)`. Reads two bytes before it. */
static inline bool is_indirect_branch(const uint8_t *field) {
    return field[-2] == 0xff && (field[-1] == 0x15 || field[-1] == 0x25);
}

#endif
