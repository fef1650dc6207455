/*
 * Reads an object. All that it returns has been checked: contents lie in the file, indices name real sections and
 * symbols, and a symbol lies in its section. A relocation's field is checked when it is read.
 */
#ifndef THAW_FORMAT_OBJECT_H
#define THAW_FORMAT_OBJECT_H

#include "base/error.h"
#include "base/sparse_copy.h"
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
    const uint8_t *relocations;
    uint32_t size, flags, alignment, type;
    uint32_t relocation_count;
    uint32_t comdat; /* the symbol that is its group's signature, or 0 */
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
    struct sparse_copy *copy; /* NULL if the whole file is in memory */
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
/*
 * The same, as cheaply as the loader can have it. Tables of relocations and groups are left out of the sections, whose
 * numbers are therefore not the file's, and the methods' sites stay encoded. `bytes` may be those of a sparse `copy`.
 * Bodies and debug sections are then not read, and only object_view() can show them.
 */
int object_open_to_load(const char *file, const void *bytes, size_t size, struct sparse_copy *copy, struct object *out);
void object_close(struct object *object);

/* Returns the section with its relocations readable, and its contents too if they are asked for, until the next call.
 */
struct object_section object_view(const struct object *object, const struct object_section *section,
                                  bool with_contents);

/* Checks nothing: for an object that is fresh from LLVM, or a relocation that object_read_relocation() has passed. */
static inline struct object_relocation object_relocation_at(const struct object_section *section, size_t index) {
    const uint8_t *raw = section->relocations + index * sizeof(Elf64_Rela);
    uint64_t info = load64(raw + offsetof(Elf64_Rela, r_info));
    return (struct object_relocation){load64(raw), (int64_t)load64(raw + offsetof(Elf64_Rela, r_addend)),
                                      ELF64_R_TYPE(info), ELF64_R_SYM(info), relocation_type(ELF64_R_TYPE(info))};
}

/* Returns the section that the relocation at `offset` of section `from` points into, or 0. For a fresh object too. */
uint32_t object_section_behind(const struct object *object, uint32_t from, uint64_t offset);

/* Reports that the object is damaged, and how. */
void object_set_damage(const struct object *object, const char *what);
#define object_damaged(object, what) (object_set_damage(object, what), THAW_EFORMAT)

/* Refuses a type that x86-64 objects do not use for code or data. */
static inline int object_read_relocation(const struct object *object, const struct object_section *section,
                                         size_t index, struct object_relocation *out) {
    *out = object_relocation_at(section, index);
    if (out->how->kind == RELOC_UNKNOWN)
        return object_damaged(object, "a relocation has an unknown type");
    if (out->offset > section->size || out->how->size > section->size - out->offset)
        return object_damaged(object, "a relocation lies outside its section");
    return out->symbol < object->symbol_count ? 0 : object_damaged(object, "a relocation's symbol does not exist");
}

#endif
