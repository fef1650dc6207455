/*
 * Reads an object. All that it returns has been checked: contents lie in the file, indices name real sections and
 * symbols, and a symbol lies in its section. A relocation's field is checked when it is read.
 */
#ifndef THAW_FORMAT_OBJECT_H
#define THAW_FORMAT_OBJECT_H

#include "format/limits.h"
#include "format/relocation.h"
#include "format/unit.h"

#include <elf.h>

/* Symbols that lie in no section. These numbers are above any real section's. */
#define OBJECT_ABSOLUTE UINT32_MAX
#define OBJECT_COMMON (UINT32_MAX - 1)

struct object_section {
    const char *name;
    const uint8_t *bytes; /* NULL if it is all zero */
    uint64_t size, flags, alignment;
    const char *comdat; /* the signature of its group, or NULL */
    uint32_t group;     /* that group's section */
    uint32_t type;
    size_t relocation_count;
    const uint8_t *relocations;
};

struct object_symbol {
    const char *name; /* a section's symbol has the section's */
    uint64_t value, size;
    uint32_t section; /* SHN_UNDEF, OBJECT_ABSOLUTE, OBJECT_COMMON or an index */
    uint8_t binding, type, visibility;
};

struct object_relocation {
    uint64_t offset;
    int64_t addend;
    uint32_t type, symbol;
    const struct relocation_type *how; /* the row of `type` */
};

struct object {
    const char *file;
    size_t size; /* of the file */
    uint32_t section_count, symbol_count;
    struct object_section *sections;
    struct object_symbol *symbols;
    struct unit_list units;
};

bool object_has_magic(const void *bytes, size_t size);

/* Whether the bytes begin like LLVM's bitcode, bare or in its wrapper. */
static inline bool bitcode_has_magic(const void *bytes, size_t size) {
    return size >= 4 && (load32(bytes) == 0xdec04342 || load32(bytes) == 0x0b17c0de);
}

/* Borrows `file`, which is for messages, and `bytes`. Refuses an object that Thaw did not compile. */
int object_open(const char *file, const void *bytes, size_t size, struct object *out);
/* The same, for any compiler's object. */
int object_open_plain(const char *file, const void *bytes, size_t size, struct object *out);
void object_close(struct object *object);

/* Whether Thaw did not compile it. */
static inline bool object_is_foreign(const struct object *object) {
    return !object->units.count;
}

/* Checks nothing: for an object that is fresh from LLVM, or a relocation that object_read_relocation() has passed. */
struct object_relocation object_relocation_at(const struct object_section *section, size_t index);

/* Returns the section that the relocation at `offset` of section `from` points into, or 0. For a fresh object too. */
uint32_t object_section_behind(const struct object *object, uint32_t from, uint64_t offset);

/* Refuses a type that x86-64 objects do not use for code or data. */
int object_read_relocation(const struct object *object, const struct object_section *section, size_t index,
                           struct object_relocation *out);

/* Reports that the object is damaged, and how. */
void object_set_damage(const struct object *object, const char *what);
#define object_damaged(object, what) (object_set_damage(object, what), THAW_EFORMAT)

#endif
