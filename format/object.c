#include "format/object.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/slim_object.h"

#include <stdlib.h>
#include <string.h>

/* <elf.h> lacks these: the large code model's common symbols, and LLVM's compact relocations. */
enum { SHN_LARGE_COMMON = 0xff02, SHT_COMPACT_RELOCATIONS = 0x40000014 };

enum { TABLE_WINDOW, CONTENTS_WINDOW };

enum purpose { AS_THAW_OBJECT, AS_ANY_OBJECT, TO_LOAD };

/* What is needed only while an object is being opened. An *index* is a section's number in the file. */
struct opening {
    struct object *object;
    enum purpose purpose;
    const uint8_t *bytes;
    size_t size;
    Elf64_Ehdr header;
    uint32_t index_count;
    uint32_t *numbers; /* by index: the section's number in the object, or 0 if it is left out */
    Elf64_Shdr symbol_table, wide_indices;
    const struct object_section *unit;
    struct buffer postponed; /* of Elf64_Shdr: the groups, and tables of relocations that precede their sections */
};

/* A table of strings. They are looked up by the thousand, so it is checked once: it must end in a NUL. */
struct strings {
    const char *text;
    size_t size;
};

/* Reads the items of a table in turn, a window at a time. A member of an archive need not be aligned. */
struct table {
    struct sparse_copy *copy;
    struct reader rest, window;
};

static inline void read_item(struct table *table, void *item, size_t size) {
    if (table->window.at == table->window.end) {
        size_t most = SPARSE_WINDOW_SIZE / size * size;
        size_t step = reader_left(&table->rest) < most ? reader_left(&table->rest) : most;
        table->window =
            reader_over(sparse_copy_peek(table->copy, TABLE_WINDOW, read_bytes(&table->rest, step), step), step);
    }
    memcpy(item, table->window.at, size);
    table->window.at += size;
}

void object_set_damage(const struct object *object, const char *what) {
    set_failure("%s: the object is damaged: %s; compile it again", object->file, what);
}

static int cut_short(const struct object *object) {
    return fail(THAW_EFORMAT, "%s: the object is cut short; copy or compile it again", object->file);
}

bool object_has_magic(const void *bytes, size_t size) {
    return size >= SELFMAG && !memcmp(bytes, ELFMAG, SELFMAG);
}

static void read_at(const struct opening *opening, size_t offset, void *to, size_t size) {
    memcpy(to, sparse_copy_peek(opening->object->copy, CONTENTS_WINDOW, opening->bytes + offset, size), size);
}

static int read_header(struct opening *opening) {
    const char *file = opening->object->file;
    struct slim_start start = {0};
    size_t size = opening->size < sizeof start ? opening->size : sizeof start;
    if (size)
        read_at(opening, 0, &start, size);
    Elf64_Ehdr header = start.header;
    if (bitcode_has_magic(&start, size) || is_slim_object(&start, size))
        return fail(THAW_EFORMAT, "%s: not an object file but bitcode, as -flto makes; build without -flto", file);
    if (!object_has_magic(&header, size))
        return fail(THAW_EFORMAT, "%s: not an object file; make one with 'thaw compile'", file);
    if (size < sizeof header)
        return cut_short(opening->object);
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

static Elf64_Shdr section_header(const struct opening *opening, size_t index) {
    Elf64_Shdr header;
    read_at(opening, opening->header.e_shoff + index * sizeof header, &header, sizeof header);
    return header;
}

static bool lies_in_file(const struct opening *opening, const Elf64_Shdr *header) {
    return header->sh_offset <= opening->size && header->sh_size <= opening->size - header->sh_offset;
}

/* Leaves `out` empty unless the section is a sound table of strings. */
static int read_strings(const struct opening *opening, size_t index, struct strings *out) {
    Elf64_Shdr header = index < opening->index_count ? section_header(opening, index) : (Elf64_Shdr){0};
    *out = (struct strings){0};
    if (header.sh_type != SHT_STRTAB || !header.sh_size)
        return 0;
    if (!lies_in_file(opening, &header))
        return cut_short(opening->object);
    const uint8_t *bytes = opening->bytes + header.sh_offset;
    sparse_copy_want(opening->object->copy, bytes, header.sh_size, true);
    sparse_copy_fill(opening->object->copy);
    if (!bytes[header.sh_size - 1])
        *out = (struct strings){(const char *)bytes, header.sh_size};
    return 0;
}

/* ---- Sections ---- */

static struct object_section *section_with_index(const struct opening *opening, size_t index) {
    uint32_t number = index < opening->index_count ? opening->numbers[index] : 0;
    return number ? &opening->object->sections[number] : NULL;
}

static int attach_relocations(const struct opening *opening, const Elf64_Shdr *header) {
    struct object_section *target = section_with_index(opening, header->sh_info);
    if (!header->sh_info || header->sh_info >= opening->index_count || header->sh_size % sizeof(Elf64_Rela))
        return object_damaged(opening->object, "a table of relocations is malformed");
    if (!target || target->relocations || !target->bytes)
        return object_damaged(opening->object, "a table of relocations is for the wrong section");
    target->relocations = opening->bytes + header->sh_offset;
    target->relocation_count = (uint32_t)(header->sh_size / sizeof(Elf64_Rela));
    return 0;
}

static int attach_group(const struct opening *opening, const Elf64_Shdr *header) {
    const struct object *object = opening->object;
    struct reader members = reader_over(opening->bytes + header->sh_offset, header->sh_size);
    if (!header->sh_info || header->sh_info >= object->symbol_count)
        return object_damaged(object, "a group has no signature");
    if (!(read32(&members) & GRP_COMDAT))
        return 0;
    while (reader_left(&members)) {
        uint32_t index = read32(&members);
        if (!index || index >= opening->index_count)
            return object_damaged(object, "a group's member does not exist");
        struct object_section *member = section_with_index(opening, index);
        if (member)
            member->comdat = header->sh_info;
    }
    return 0;
}

/* Takes note of a section that describes others. */
static int note_table(struct opening *opening, uint32_t index, const Elf64_Shdr *header) {
    if (header->sh_type == SHT_RELA && header->sh_info < index)
        return attach_relocations(opening, header);
    if (header->sh_type == SHT_REL)
        return object_damaged(opening->object, "it has relocations without addends");
    if (header->sh_type == SHT_COMPACT_RELOCATIONS)
        return fail(THAW_EUNSUPPORTED, "%s: has compact relocations; compile it without --crel", opening->object->file);
    if (header->sh_type == SHT_RELA || header->sh_type == SHT_GROUP)
        buffer_append(&opening->postponed, header, sizeof *header);
    if (header->sh_type == SHT_GROUP)
        sparse_copy_want(opening->object->copy, opening->bytes + header->sh_offset, header->sh_size, false);
    else if (header->sh_type == SHT_SYMTAB)
        opening->symbol_table = *header;
    else if (header->sh_type == SHT_SYMTAB_SHNDX)
        opening->wide_indices = *header;
    return opening->postponed.failed ? fail_out_of_memory() : 0;
}

static int read_section(struct opening *opening, uint32_t index, const Elf64_Shdr *header, struct strings names) {
    struct object *object = opening->object;
    bool in_file = header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL;
    if (in_file && !lies_in_file(opening, header))
        return cut_short(object);
    if (header->sh_addralign & (header->sh_addralign - 1))
        return object_damaged(object, "a section's alignment is no power of two");
    if ((header->sh_size | header->sh_addralign) >= (header->sh_flags & SHF_ALLOC ? OBJECT_SECTION_LIMIT : UINT32_MAX))
        return fail(THAW_ELIMIT, "%s: a section takes 2 GiB or more, which code cannot reach; allocate it at run time",
                    object->file);
    if (header->sh_name >= names.size)
        return object_damaged(object, "a section's name lies outside the string table");
    if (opening->purpose != TO_LOAD || (header->sh_type != SHT_RELA && header->sh_type != SHT_GROUP))
        object->sections[opening->numbers[index] = object->section_count++] = (struct object_section){
            .name = names.text + header->sh_name,
            .bytes = in_file ? opening->bytes + header->sh_offset : NULL,
            .size = (uint32_t)header->sh_size,
            .flags = (uint32_t)header->sh_flags,
            .alignment = header->sh_addralign ? (uint32_t)header->sh_addralign : 1,
            .type = header->sh_type,
        };
    if (header->sh_type != SHT_PROGBITS)
        return note_table(opening, index, header);
    if (header->sh_flags & SHF_ALLOC || strcmp(names.text + header->sh_name, UNIT_SECTION) != 0)
        return 0;
    if (opening->unit)
        return object_damaged(object, "it has two " UNIT_SECTION " sections");
    opening->unit = section_with_index(opening, index);
    return 0;
}

static int read_sections(struct opening *opening) {
    struct object *object = opening->object;
    const Elf64_Ehdr *file = &opening->header;
    /* Numbers that do not fit the file's header are in the first section's. */
    Elf64_Shdr header = section_header(opening, 0);
    size_t count = file->e_shnum ? file->e_shnum : header.sh_size;
    if (!count || count > (opening->size - file->e_shoff) / sizeof header)
        return cut_short(object);
    opening->index_count = (uint32_t)count;
    struct strings names;
    int status = read_strings(opening, file->e_shstrndx == SHN_XINDEX ? header.sh_link : file->e_shstrndx, &names);
    if (status)
        return status;
    opening->numbers = allocate_array(count, sizeof *opening->numbers);
    if (!opening->numbers || !(object->sections = malloc(count * sizeof *object->sections)))
        return fail_out_of_memory();
    prefault(object->sections, count / 2 * sizeof *object->sections); /* the other half may be tables */
    object->sections[object->section_count++] = (struct object_section){.name = "", .alignment = 1};
    struct table table = {
        object->copy, .rest = reader_over(opening->bytes + file->e_shoff + sizeof header, (count - 1) * sizeof header)};
    for (uint32_t i = 1; !status && i < count; i++) {
        read_item(&table, &header, sizeof header);
        status = read_section(opening, i, &header, names);
    }
    return status;
}

/* Most of a large object is bodies, debug information and their relocations. */
static bool is_read_in_passing(const struct object_section *section) {
    if (section->flags & SHF_ALLOC)
        return section->flags & SHF_EXECINSTR && !strcmp(section->name, BODY_SECTION);
    return section->type == SHT_SYMTAB || starts_with(section->name, ".debug_");
}

static void fill_copy(const struct object *object) {
    for (uint32_t i = 1; object->copy && i < object->section_count; i++) {
        const struct object_section *section = &object->sections[i];
        if (!section->bytes || is_read_in_passing(section))
            continue;
        sparse_copy_want(object->copy, section->bytes, section->size, false);
        sparse_copy_want(object->copy, section->relocations, section->relocation_count * sizeof(Elf64_Rela), false);
    }
    sparse_copy_fill(object->copy);
}

static int read_units(const struct opening *opening) {
    struct object *object = opening->object;
    const struct object_section *unit = opening->unit;
    if (unit)
        return (opening->purpose == TO_LOAD ? unit_list_skim : unit_list_parse)(object->file, unit->bytes, unit->size,
                                                                                &object->units);
    if (opening->purpose != AS_THAW_OBJECT)
        return 0;
    return fail(THAW_EFORMAT,
                "%s: a foreign object, which Thaw did not compile; compile its source with 'thaw compile'",
                object->file);
}

/* ---- Symbols ---- */

static int read_symbol(const struct opening *opening, const Elf64_Sym *raw, uint32_t position, struct strings names) {
    struct object *object = opening->object;
    struct object_symbol *symbol = &object->symbols[position];
    if (raw->st_name >= names.size)
        return object_damaged(object, "a symbol's name lies outside the string table");
    *symbol = (struct object_symbol){
        .name = names.text + raw->st_name,
        .value = raw->st_value,
        .size = raw->st_size,
        .binding = ELF64_ST_BIND(raw->st_info),
        .type = ELF64_ST_TYPE(raw->st_info),
        .visibility = ELF64_ST_VISIBILITY(raw->st_other),
    };
    uint32_t index = raw->st_shndx;
    if (index == SHN_ABS) {
        symbol->section = OBJECT_ABSOLUTE;
        return 0;
    }
    if (index == SHN_COMMON || index == SHN_LARGE_COMMON) {
        symbol->section = OBJECT_COMMON;
        bool sound = !(raw->st_value & (raw->st_value - 1)) && (raw->st_value | raw->st_size) < OBJECT_SECTION_LIMIT;
        return sound && symbol->binding != STB_LOCAL ? 0 : object_damaged(object, "a common symbol is malformed");
    }
    if (index == SHN_XINDEX && position < opening->wide_indices.sh_size / sizeof index)
        index = load32(opening->bytes + opening->wide_indices.sh_offset + position * sizeof index);
    else if (index >= SHN_LORESERVE)
        return object_damaged(object, "a symbol lies in a reserved section");
    if (index >= opening->index_count)
        return object_damaged(object, "a symbol's section does not exist");
    symbol->section = opening->numbers[index];
    if (symbol->section && symbol->value > object->sections[symbol->section].size)
        return object_damaged(object, "a symbol lies outside its section");
    if (symbol->type == STT_SECTION)
        symbol->name = object->sections[symbol->section].name;
    return 0;
}

static int read_symbols(const struct opening *opening) {
    struct object *object = opening->object;
    size_t count = opening->symbol_table.sh_size / sizeof(Elf64_Sym);
    struct strings names;
    int status = read_strings(opening, opening->symbol_table.sh_link, &names);
    if (status)
        return status;
    if (!(object->symbols = allocate_array(count, sizeof *object->symbols)))
        return fail_out_of_memory();
    object->symbol_count = (uint32_t)count;
    Elf64_Sym raw;
    struct table table = {object->copy,
                          .rest = reader_over(opening->bytes + opening->symbol_table.sh_offset, count * sizeof raw)};
    for (uint32_t i = 0; !status && i < count; i++) {
        read_item(&table, &raw, sizeof raw);
        status = read_symbol(opening, &raw, i, names);
    }
    return status;
}

/* ---- The whole ---- */

static int attach_postponed(const struct opening *opening, uint32_t type) {
    int status = 0;
    FOR_EACH (const Elf64_Shdr, header, &opening->postponed)
        if (!status && header->sh_type == type)
            status = type == SHT_RELA ? attach_relocations(opening, header) : attach_group(opening, header);
    return status;
}

static int open_object(struct object object, const void *bytes, enum purpose purpose, struct object *out) {
    struct opening opening = {.object = &object, .purpose = purpose, .bytes = bytes, .size = object.size};
    int status = read_header(&opening);
    if (!status)
        status = read_sections(&opening);
    if (!status && !(status = attach_postponed(&opening, SHT_RELA)))
        fill_copy(&object);
    if (!status)
        status = read_units(&opening);
    if (!status)
        status = read_symbols(&opening);
    if (!status)
        status = attach_postponed(&opening, SHT_GROUP);
    free(opening.numbers);
    buffer_free(&opening.postponed);
    if (status)
        object_close(&object);
    else
        *out = object;
    return status;
}

int object_open(const char *file, const void *bytes, size_t size, struct object *out) {
    return open_object((struct object){file, .size = size}, bytes, AS_THAW_OBJECT, out);
}

int object_open_plain(const char *file, const void *bytes, size_t size, struct object *out) {
    return open_object((struct object){file, .size = size}, bytes, AS_ANY_OBJECT, out);
}

int object_open_to_load(const char *file, const void *bytes, size_t size, struct sparse_copy *copy,
                        struct object *out) {
    return open_object((struct object){file, size, .copy = copy}, bytes, TO_LOAD, out);
}

void object_close(struct object *object) {
    unit_list_free(&object->units);
    free(object->symbols);
    free(object->sections);
    *object = (struct object){0};
}

struct object_section object_view(const struct object *object, const struct object_section *section,
                                  bool with_contents) {
    struct object_section view = *section;
    view.relocations = sparse_copy_peek(object->copy, TABLE_WINDOW, section->relocations,
                                        section->relocation_count * sizeof(Elf64_Rela));
    if (with_contents && section->bytes)
        view.bytes = sparse_copy_peek(object->copy, CONTENTS_WINDOW, section->bytes, section->size);
    return view;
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
