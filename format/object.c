#include "format/object.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* <elf.h> lacks these: the large code model's common symbols, and LLVM's compact relocations. */
enum { SHN_LARGE_COMMON = 0xff02, SHT_COMPACT_RELOCATIONS = 0x40000014 };

/* What is needed only while an object is being opened. */
struct opening {
    struct object *object;
    const uint8_t *bytes;
    size_t size;
    Elf64_Ehdr header;
    uint32_t symbol_table;
};

void object_set_damage(const struct object *object, const char *what) {
    set_failure("%s: the object is damaged: %s; compile it again", object->file, what);
}

static int cut_short(const struct object *object) {
    return fail(THAW_EFORMAT, "%s: the object is cut short; copy or compile it again", object->file);
}

bool object_has_magic(const void *bytes, size_t size) {
    return size >= SELFMAG && !memcmp(bytes, ELFMAG, SELFMAG);
}

static int read_header(struct opening *opening) {
    const char *file = opening->object->file;
    Elf64_Ehdr header;
    if (!object_has_magic(opening->bytes, opening->size))
        return fail(THAW_EFORMAT, "%s: not an object file; make one with 'thaw compile'", file);
    if (opening->size < sizeof header)
        return cut_short(opening->object);
    memcpy(&header, opening->bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_machine != EM_X86_64)
        return fail(THAW_EFORMAT, "%s: made for another machine than x86-64; compile it again for this one", file);
    if (header.e_type != ET_REL)
        return fail(THAW_EFORMAT, "%s: a linked program or library, not an object; make one with 'thaw compile'", file);
    if (header.e_shentsize != sizeof(Elf64_Shdr) || !header.e_shoff)
        return object_damaged(opening->object, "it has no section table");
    opening->header = header;
    return header.e_shoff > opening->size - sizeof(Elf64_Shdr) ? cut_short(opening->object) : 0;
}

/* A member of an archive need not be aligned. */
static Elf64_Shdr section_header(const struct opening *opening, uint32_t index) {
    Elf64_Shdr header;
    memcpy(&header, opening->bytes + opening->header.e_shoff + index * sizeof header, sizeof header);
    return header;
}

/* Strings are looked up by the thousand, so a table is checked once: it must end in a NUL. */
static const char *string_at(const struct object *object, size_t table, uint64_t offset) {
    if (table >= object->section_count)
        return NULL;
    const struct object_section *strings = &object->sections[table];
    if (strings->type != SHT_STRTAB || offset >= strings->size || strings->bytes[strings->size - 1])
        return NULL;
    return (const char *)strings->bytes + offset;
}

static int read_section(struct opening *opening, uint32_t index) {
    struct object *object = opening->object;
    Elf64_Shdr header = section_header(opening, index);
    bool in_file = header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL;
    if (in_file && (header.sh_offset > opening->size || header.sh_size > opening->size - header.sh_offset))
        return cut_short(object);
    if (header.sh_addralign & (header.sh_addralign - 1))
        return object_damaged(object, "a section's alignment is no power of two");
    if (header.sh_flags & SHF_ALLOC && (header.sh_size | header.sh_addralign) >= OBJECT_SECTION_LIMIT)
        return fail(THAW_ELIMIT, "%s: a section takes 2 GiB or more, which code cannot reach; allocate it at run time",
                    object->file);
    object->sections[index] = (struct object_section){
        .bytes = in_file ? opening->bytes + header.sh_offset : NULL,
        .size = header.sh_size,
        .flags = header.sh_flags,
        .alignment = header.sh_addralign ? header.sh_addralign : 1,
        .type = header.sh_type,
    };
    if (header.sh_type == SHT_SYMTAB)
        opening->symbol_table = index;
    return 0;
}

static int read_sections(struct opening *opening) {
    struct object *object = opening->object;
    /* Numbers that do not fit the file's header are in the first section's. */
    const Elf64_Ehdr *header = &opening->header;
    size_t count = header->e_shnum ? header->e_shnum : section_header(opening, 0).sh_size;
    size_t names = header->e_shstrndx == SHN_XINDEX ? section_header(opening, 0).sh_link : header->e_shstrndx;
    if (!count || count > (opening->size - header->e_shoff) / sizeof(Elf64_Shdr))
        return cut_short(object);
    if (!(object->sections = calloc(count, sizeof *object->sections)))
        return fail_out_of_memory();
    object->section_count = (uint32_t)count;
    object->sections[0] = (struct object_section){.name = "", .alignment = 1};
    for (uint32_t i = 1; i < count; i++) {
        int status = read_section(opening, i);
        if (status)
            return status;
    }
    for (uint32_t i = 1; i < count; i++)
        if (!(object->sections[i].name = string_at(object, names, section_header(opening, i).sh_name)))
            return object_damaged(object, "a section's name lies outside the string table");
    return 0;
}

static int read_units(struct object *object, bool are_required) {
    const struct object_section *found = NULL;
    for (uint32_t i = 1; i < object->section_count; i++) {
        const struct object_section *section = &object->sections[i];
        if (section->type != SHT_PROGBITS || strcmp(section->name, UNIT_SECTION) != 0)
            continue;
        if (found)
            return object_damaged(object, "it has two " UNIT_SECTION " sections");
        found = section;
    }
    if (!found && are_required)
        return fail(THAW_EFORMAT,
                    "%s: a foreign object, which Thaw did not compile; compile its source with 'thaw compile'",
                    object->file);
    return found ? unit_list_parse(object->file, found->bytes, found->size, &object->units) : 0;
}

/* `indices` is the table of section numbers that do not fit a symbol, or NULL. */
static int read_symbol(const struct opening *opening, const struct object_section *indices, uint32_t index) {
    struct object *object = opening->object;
    Elf64_Sym raw;
    memcpy(&raw, object->sections[opening->symbol_table].bytes + (size_t)index * sizeof raw, sizeof raw);
    struct object_symbol *symbol = &object->symbols[index];
    *symbol = (struct object_symbol){
        .name = string_at(object, section_header(opening, opening->symbol_table).sh_link, raw.st_name),
        .value = raw.st_value,
        .size = raw.st_size,
        .section = raw.st_shndx,
        .binding = ELF64_ST_BIND(raw.st_info),
        .type = ELF64_ST_TYPE(raw.st_info),
        .visibility = ELF64_ST_VISIBILITY(raw.st_other),
    };
    if (!symbol->name)
        return object_damaged(object, "a symbol's name lies outside the string table");
    if (raw.st_shndx == SHN_ABS) {
        symbol->section = OBJECT_ABSOLUTE;
        return 0;
    }
    if (raw.st_shndx == SHN_COMMON || raw.st_shndx == SHN_LARGE_COMMON) {
        symbol->section = OBJECT_COMMON;
        bool sound = !(raw.st_value & (raw.st_value - 1)) && (raw.st_value | raw.st_size) < OBJECT_SECTION_LIMIT;
        return sound && symbol->binding != STB_LOCAL ? 0 : object_damaged(object, "a common symbol is malformed");
    }
    if (raw.st_shndx == SHN_XINDEX && indices && index < indices->size / 4)
        symbol->section = load32(indices->bytes + (size_t)index * 4);
    else if (raw.st_shndx >= SHN_LORESERVE)
        return object_damaged(object, "a symbol lies in a reserved section");
    if (symbol->section >= object->section_count)
        return object_damaged(object, "a symbol's section does not exist");
    if (symbol->section && symbol->value > object->sections[symbol->section].size)
        return object_damaged(object, "a symbol lies outside its section");
    if (symbol->type == STT_SECTION)
        symbol->name = object->sections[symbol->section].name;
    return 0;
}

static int read_symbols(const struct opening *opening) {
    struct object *object = opening->object;
    const struct object_section *indices = NULL;
    for (uint32_t i = 1; i < object->section_count; i++)
        if (object->sections[i].type == SHT_SYMTAB_SHNDX)
            indices = &object->sections[i];
    size_t count = object->sections[opening->symbol_table].size / sizeof(Elf64_Sym);
    if (!(object->symbols = calloc(count + 1, sizeof *object->symbols)))
        return fail_out_of_memory();
    object->symbol_count = (uint32_t)count;
    int status = 0;
    for (uint32_t i = 0; !status && i < count; i++)
        status = read_symbol(opening, indices, i);
    return status;
}

static int attach_relocations(const struct opening *opening, uint32_t index) {
    struct object *object = opening->object;
    Elf64_Shdr header = section_header(opening, index);
    if (!header.sh_info || header.sh_info >= object->section_count || header.sh_size % sizeof(Elf64_Rela))
        return object_damaged(object, "a table of relocations is malformed");
    struct object_section *target = &object->sections[header.sh_info];
    if (target->relocations || !target->bytes)
        return object_damaged(object, "a table of relocations is for the wrong section");
    target->relocations = object->sections[index].bytes;
    target->relocation_count = header.sh_size / sizeof(Elf64_Rela);
    return 0;
}

static int attach_group(const struct opening *opening, uint32_t index) {
    struct object *object = opening->object;
    struct reader members = reader_over(object->sections[index].bytes, object->sections[index].size);
    uint32_t signature = section_header(opening, index).sh_info;
    if (signature >= object->symbol_count)
        return object_damaged(object, "a group has no signature");
    if (!(read32(&members) & GRP_COMDAT))
        return 0;
    while (reader_left(&members)) {
        uint32_t member = read32(&members);
        if (!member || member >= object->section_count)
            return object_damaged(object, "a group's member does not exist");
        object->sections[member].comdat = object->symbols[signature].name;
        object->sections[member].group = index;
    }
    return 0;
}

static int connect_sections(const struct opening *opening) {
    int status = 0;
    for (uint32_t i = 1; !status && i < opening->object->section_count; i++) {
        uint32_t type = opening->object->sections[i].type;
        if (type == SHT_RELA)
            status = attach_relocations(opening, i);
        else if (type == SHT_GROUP)
            status = attach_group(opening, i);
        else if (type == SHT_REL)
            status = object_damaged(opening->object, "it has relocations without addends");
        else if (type == SHT_COMPACT_RELOCATIONS)
            status = fail(THAW_EUNSUPPORTED, "%s: has compact relocations; compile it without --crel",
                          opening->object->file);
    }
    return status;
}

static int open_object(const char *file, const void *bytes, size_t size, bool needs_units, struct object *out) {
    struct object object = {.file = file, .size = size};
    struct opening opening = {.object = &object, .bytes = bytes, .size = size};
    int status = read_header(&opening);
    if (!status)
        status = read_sections(&opening);
    if (!status)
        status = read_units(&object, needs_units);
    if (!status)
        status = read_symbols(&opening);
    if (!status)
        status = connect_sections(&opening);
    if (status)
        object_close(&object);
    else
        *out = object;
    return status;
}

int object_open(const char *file, const void *bytes, size_t size, struct object *out) {
    return open_object(file, bytes, size, true, out);
}

int object_open_plain(const char *file, const void *bytes, size_t size, struct object *out) {
    return open_object(file, bytes, size, false, out);
}

void object_close(struct object *object) {
    unit_list_free(&object->units);
    free(object->symbols);
    free(object->sections);
    *object = (struct object){0};
}

struct object_relocation object_relocation_at(const struct object_section *section, size_t index) {
    Elf64_Rela raw;
    memcpy(&raw, section->relocations + index * sizeof raw, sizeof raw);
    uint32_t type = ELF64_R_TYPE(raw.r_info);
    return (struct object_relocation){raw.r_offset, raw.r_addend, type, ELF64_R_SYM(raw.r_info), relocation_type(type)};
}

uint32_t object_section_behind(const struct object *object, uint32_t from, uint64_t offset) {
    for (size_t i = object->sections[from].relocation_count; i--;) {
        struct object_relocation relocation = object_relocation_at(&object->sections[from], i);
        uint32_t section = relocation.offset == offset ? object->symbols[relocation.symbol].section : SHN_UNDEF;
        if (section && section < object->section_count)
            return section;
    }
    return SHN_UNDEF;
}

int object_read_relocation(const struct object *object, const struct object_section *section, size_t index,
                           struct object_relocation *out) {
    *out = object_relocation_at(section, index);
    if (out->how->kind == RELOC_UNKNOWN)
        return object_damaged(object, "a relocation has an unknown type");
    if (out->offset > section->size || out->how->size > section->size - out->offset)
        return object_damaged(object, "a relocation lies outside its section");
    return out->symbol < object->symbol_count ? 0 : object_damaged(object, "a relocation's symbol does not exist");
}
